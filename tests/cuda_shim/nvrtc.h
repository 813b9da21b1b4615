#pragma once

#include <cstddef>

// The part of NVRTC's interface that the stand-in has. Each function returns 0 on success.

namespace shim {

struct Program;

extern "C" {
int nvrtcVersion(int *major, int *minor);
int nvrtcCreateProgram(Program **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names);
int nvrtcDestroyProgram(Program **program);
int nvrtcCompileProgram(Program *program, int option_count, const char *const *options);
int nvrtcGetProgramLogSize(const Program *program, size_t *bytes);
int nvrtcGetProgramLog(const Program *program, char *log);
int nvrtcGetCUBINSize(const Program *program, size_t *bytes);
int nvrtcGetCUBIN(const Program *program, char *cubin);
int nvrtcGetPTXSize(const Program *program, size_t *bytes);
int nvrtcGetPTX(const Program *program, char *text);
}

}  // namespace shim
