"""Numba's compiler, spared the work that kernels do not need. pyproject.toml bounds its version.

Numba gives each function two wrappers, optimizes it and makes its machine code, and then does the
same again within every caller. Here each function is only translated to LLVM's language. When
Python calls a kernel, all that it needs is optimized and made into machine code, once.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, registry, types, typing
from numba.core.environment import Environment


class Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    """What `numba.njit` would give. `store` loads and saves its machine code."""

    def __init__(self, function: Any, options: dict[str, Any], store: Any) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        self._compiler.compile = self._for_python
        self._cache, self._translations = store, dict[tuple[Any, ...], Any]()

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba asks this of a kernel that another calls."""
        python_signature, args = self._compiler.fold_argument_types(args, kws)
        args = tuple(map(types.unliteral, args))  # or each constant would get a copy
        name, signatures = self.py_func.__name__, [self._translated(args).signature]
        return typing.make_concrete_template(name, name, signatures), python_signature, args, {}

    def get_overload(self, args: Any) -> Any:
        return self._translations[args].library

    def _translated(self, args: tuple[Any, ...]) -> Any:
        if args not in self._translations:
            flags, target = compiler.Flags(), self.targetctx
            self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            code = compiler.compile_extra(
                self.typingctx, target, self.py_func, args, None, flags, {}
            )
            target.insert_user_function(code.library, code.fndesc, [code.library])
            self._translations[args] = code
        return self._translations[args]

    def _for_python(self, args: tuple[Any, ...], _: Any) -> Any:
        with _sparing(self.targetctx.codegen()):
            code = self._translated(args)
            target, library = code.target_context, _Library(code.codegen, code.library.name)
            library.enable_object_caching()
            library.add_linking_library(code.library)
            # The wrapper adds constants to its environment, so it must not share the function's,
            # of which a caller's cached code holds an earlier copy.
            wrapped = copy(code.fndesc)
            wrapped.env_name += "_wrapper"
            constants = Environment.from_fndesc(wrapped)
            with target.push_code_library(library):
                target.create_cpython_wrapper(library, wrapped, constants, code.call_helper)
            entry = target.get_executable(library, wrapped, constants)
        return code._replace(
            library=library, entry_point=entry, fndesc=wrapped, environment=constants
        )


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of one function. Unless Python can call it, it is only linked into others."""

    _for_python = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                self._for_python = True
                # This wrapper is long and has no loop, so optimizing it gains nothing.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        # Counting references within a loop would keep it from being vectorized.
        pruning = llvm.create_new_module_pass_manager()
        pruning.add_always_inliner_pass()
        pruning.add_global_dead_code_eliminate_pass()
        pruning.add_sroa_pass()
        pruning.add_instruction_combine_pass()
        pruning.add_simplify_cfg_pass()
        pruning.add_refprune_pass()
        pruning.run(self._final_module, self._codegen._pass_builder())
        optimizing, builder = self._codegen._module_pass_manager(opt=2)
        optimizing.run(self._final_module, builder)

    def finalize(self) -> None:
        if self._for_python:
            super().finalize()
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """With each function that it needs, however many ways lead to that one."""
        alone = codegen.JITCodeLibrary._get_module_for_linking
        if self._for_python:
            return alone(self)
        module, needed = alone(self).clone(), [self]
        for library in needed:
            for callee in library._linking_libraries:
                if callee not in needed:
                    needed.append(callee)
                    module.link_in(alone(callee), preserve=True)
        return module

    @property
    def codegen(self) -> Any:
        """Numba would write an address into machine code that there is not."""
        return self._codegen if self._for_python else SimpleNamespace(set_env=lambda *_: None)


@contextmanager
def _sparing(generator: Any) -> Iterator[None]:
    """Changes to Numba itself. They last while its lock is held, so no other code meets them."""
    library_class, call_type = generator._library_class, types.BaseFunction.get_call_type
    signatures: dict[Any, Any] = {}

    def remembered(function: Any, context: Any, args: Any, kws: Any) -> Any:
        """Numba searches for the meaning of each `+` and `[]` afresh, several times over."""
        key = function, tuple(args), tuple(dict(kws).items())
        if key not in signatures:
            signatures[key] = call_type(function, context, args, kws)
        return signatures[key]

    generator._library_class, types.BaseFunction.get_call_type = _Library, remembered
    collecting = gc.isenabled()
    gc.disable()  # it would take an eighth of the time, and free little
    try:
        yield
    finally:
        generator._library_class, types.BaseFunction.get_call_type = library_class, call_type
        if collecting:
            if not gc.get_freeze_count():  # this makes all objects old, without a pass over them
                gc.freeze()
                gc.unfreeze()
            gc.enable()
