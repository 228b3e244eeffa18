"""Numba's compiler pipeline, adapted to our kernels. Other Numba code in the process is unaffected."""

import sys
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

MODULE_CODE = sys._getframe().f_code  # part of the cache key
# On Intel processors with AVX-512, LLVM defaults to 256 bits. Other processors ignore these attributes.
VECTOR_ATTRIBUTES = '"prefer-vector-width"="512"', '"min-legal-vector-width"="512"'

# Replacements for three functions of Numba's runtime. Reference counts need not be atomic, since each call
# of a kernel wraps its arrays in counters of its own. New arrays are aligned for 512-bit loads and stores.
RUNTIME_FUNCTIONS = "NRT_incref", "NRT_decref", "allocate_aligned"
RUNTIME_IR = """
declare void @NRT_MemInfo_call_dtor(ptr)
declare ptr @NRT_MemInfo_alloc_aligned(i64, i32)

define ptr @allocate_aligned(i64 %size, i32 %alignment) alwaysinline {
  %is_large = icmp uge i64 %size, 128  ; padding makes malloc slower for small arrays
  %new_alignment = select i1 %is_large, i32 64, i32 %alignment
  %memory = call ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %new_alignment)
  ret ptr %memory
}

define void @NRT_incref(ptr %counter) alwaysinline {
  %is_null = icmp eq ptr %counter, null
  br i1 %is_null, label %done, label %increment
increment:
  %old = load i64, ptr %counter
  %new = add i64 %old, 1
  store i64 %new, ptr %counter
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %counter) alwaysinline {
  %is_null = icmp eq ptr %counter, null
  br i1 %is_null, label %done, label %decrement
decrement:
  %old = load i64, ptr %counter
  %new = sub i64 %old, 1
  store i64 %new, ptr %counter
  %is_unused = icmp eq i64 %new, 0
  br i1 %is_unused, label %free, label %done
free:
  call void @NRT_MemInfo_call_dtor(ptr %counter) cold
  br label %done
done:
  ret void
}
"""


class _Library(JITCodeLibrary):
    """The LLVM module of one function."""

    has_wide_vectors = False  # set by `compiler.request_wide_vectors`, and inherited from callees

    def add_linking_library(self, library: Any) -> None:
        self.has_wide_vectors |= getattr(library, "has_wide_vectors", False)
        super().add_linking_library(library)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self.has_wide_vectors and not function.is_declaration:
                set.update(function.attributes, VECTOR_ATTRIBUTES)  # add() rejects string attributes
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes on single functions, which the passes on the whole module repeat."""
        module.data_layout = self._codegen._data_layout


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Inline RUNTIME_IR last, since Numba prunes reference counting by matching the calls."""
        super()._optimize_final_module()
        with suppress(NameError):  # the kernel allocates no array
            self._final_module.get_function("NRT_MemInfo_alloc_aligned").name = "allocate_aligned"
        runtime = llvm.parse_assembly(RUNTIME_IR)
        runtime.triple, runtime.data_layout = self._final_module.triple, self._final_module.data_layout
        self._final_module.link_in(runtime)
        for name in RUNTIME_FUNCTIONS:
            self._final_module.get_function(name).linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class _InlineLibrary(_Library):
    def _finalize_final_module(self) -> None:
        """Emit no machine code, since the function only runs inside the kernels that link this module."""
        self._finalized = True
        self._get_module_for_linking()  # stores the copy that they link
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    """The `pipeline_class` of a kernel."""

    library_class: type[_Library] = _KernelLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class InlineCompiler(KernelCompiler):
    """The `pipeline_class` of a function that only kernels call."""

    library_class = _InlineLibrary
