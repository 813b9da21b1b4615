#include "artifact/image.h"

#include <fmt/core.h>

#include "system/files.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

class ImageWriter {
 public:
  explicit ImageWriter(const fs::path &folder) : folder_(folder) {}

  void add_variant(const Variant &variant, const WrittenProgram &program) {
    const std::string &architecture = variant.target.architectures.front();
    const std::string json = embed("program_" + architecture, ".json", program.json);
    const std::string constants = embed("constants_" + architecture, ".bin", program.constants);
    const auto add_row = [&](const std::string &name, const std::string &table) {
      rows_ += fmt::format("  {{\"{}\", {}, {}, {}}},\n", name, json, constants, table);
    };
    if (variant.target.backend == Backend::cpu) {
      add_row(architecture, declare_functions(variant));
      return;
    }
    add_row(architecture, embed_code(variant, architecture, "kernel." + architecture + ".cubin"));
    // The driver compiles PTX for any later GPU, unless it is for a version with the suffix "a".
    if (!architecture.ends_with('a')) {
      const std::string name = "compute" + architecture.substr(architecture.find('_'));
      add_row(name, embed_code(variant, name, "kernel.ptx"));
    }
  }

  void finish(const std::string &name, const std::string &description) {
    embed("name", ".txt", name);
    embed("plan", ".json", description);
    write_file(folder_ / "image.c", fmt::format(R"(#include <stddef.h>

{}
const struct {{
  const char *architecture, *program, *constants;
  void *const *kernels;
}} frit_image_variants[] = {{
{}}};
const size_t frit_image_variant_count = sizeof frit_image_variants / sizeof *frit_image_variants;

const void *frit_runtime_table(unsigned version);
const void *{}_api(unsigned version) {{ return frit_runtime_table(version); }}
)",
                                                declarations_, rows_, name));
  }

 private:
  // Returns a symbol that has these bytes and a terminator.
  std::string embed(const std::string &stem, const std::string &ending, std::string_view bytes) {
    write_file(folder_ / (stem + ending), bytes);
    std::string symbol = "frit_image_" + stem;
    declarations_ += fmt::format(R"(__asm__(".pushsection .rodata\n.balign 64\n"
        ".globl {0}\n.hidden {0}\n{0}:\n.incbin \"{1}\"\n.byte 0\n.popsection");
extern const char {0}[];
)",
                                 symbol, stem + ending);
    return symbol;
  }

  // Each of these two returns the name of a table of kernels.
  std::string embed_code(const Variant &variant, const std::string &name, const std::string &file) {
    std::string items;
    for (const CompiledKernel &kernel : variant.kernels) {
      items += fmt::format("  (void *){},\n",
                           embed(kernel.symbol + "_" + name, "", read_file(kernel.folder / file)));
    }
    declarations_ += fmt::format("static void *const {}[] = {{\n{}  0}};\n", name, items);
    return name;
  }

  std::string declare_functions(const Variant &variant) {
    std::string functions;
    std::string items;
    for (const CompiledKernel &kernel : variant.kernels) {
      functions += fmt::format("int {}_argv(void **);\n", kernel.symbol);
      items += fmt::format("  (void *){}_argv,\n", kernel.symbol);
    }
    std::string table = table_of(variant);
    write_file(folder_ / (table + ".c"),
               fmt::format("{}\nvoid *const {}[] = {{\n{}  0}};\n", functions, table, items));
    declarations_ += fmt::format("extern void *const {}[];\n", table);
    return table;
  }

  const fs::path &folder_;
  std::string declarations_;
  std::string rows_;
};

}  // namespace

std::string table_of(const Variant &variant) {
  return "frit_table_" + variant.target.architectures.front();
}

void write_image(const Contents &contents, const WrittenPlan &plan, const fs::path &folder) {
  ImageWriter writer(folder);
  for (size_t index = 0; index < contents.variants.size(); ++index) {
    writer.add_variant(contents.variants[index], plan.programs[index]);
  }
  writer.finish(contents.name, plan.description);
}

}  // namespace frit
