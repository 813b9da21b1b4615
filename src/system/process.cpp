#include "system/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "ir/error.h"
#include "system/files.h"
#include "system/interrupts.h"

namespace frit {
namespace {

constexpr int interrupt_poll_milliseconds = 50;

// Returns 0, and sets `errno`, if the program cannot be started.
pid_t spawn(const std::vector<std::string> &arguments, const std::filesystem::path &folder,
            int output) {
  std::vector<char *> pointers;
  pointers.reserve(arguments.size() + 1);
  for (const std::string &argument : arguments) {
    pointers.push_back(const_cast<char *>(argument.c_str()));
  }
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  if (!folder.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0 ? child : 0;
}

std::string read_until_end(int input) {
  std::string text;
  std::array<char, 4096> chunk;
  pollfd waiting = {.fd = input, .events = POLLIN};
  while (!is_interrupted()) {
    if (poll(&waiting, 1, interrupt_poll_milliseconds) > 0) {
      const ssize_t count = read(input, chunk.data(), chunk.size());
      if (count <= 0) {
        break;
      }
      text.append(chunk.data(), count);
    }
  }
  return text;
}

}  // namespace

std::string run_program(const std::vector<std::string> &arguments,
                        const std::filesystem::path &folder) {
  check_interrupts();
  const std::string name = std::filesystem::path(arguments.front()).filename();
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail("cannot run {}: {}", name, system_reason());
  }
  const pid_t child = spawn(arguments, folder, ends[1]);
  const std::string reason = system_reason();
  close(ends[1]);
  std::string output = read_until_end(ends[0]);
  close(ends[0]);
  if (child == 0) {
    fail("cannot run {}: {}", name, reason);
  }

  if (is_interrupted()) {
    kill(child, SIGTERM);
  }
  int status = 0;
  waitpid(child, &status, 0);
  check_interrupts();
  if (status == 0) {
    return output;
  }
  output.erase(output.find_last_not_of('\n') + 1);
  if (WIFSIGNALED(status)) {
    fail("{} was ended by a signal ({}): {}", name, strsignal(WTERMSIG(status)), output);
  }
  fail("{} failed: {}", name, output);
}

}  // namespace frit
