// A library that cling loads and calls, and that hands it to libkeen_repl.so. conda's libcling.so
// aborts as it loads, so this cannot be a program of its own.

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclLookups.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Basic/DiagnosticSema.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <cling/Interpreter/Interpreter.h>
#include <cling/MetaProcessor/MetaProcessor.h>
#include <llvm/Demangle/Demangle.h>
#include <unistd.h>

#include <cstdlib>

#include "engine.h"
#include "initialisers.h"

namespace keen::detail::repl {
namespace {

using clang::DeclContext;
using clang::NamedDecl;
using llvm::dyn_cast;
using llvm::isa;

/// Prints diagnostics into a Diagnosis, and notes those that an edit would cure.
class Diagnoser : public clang::TextDiagnosticPrinter {
 public:
  Diagnoser(llvm::raw_ostream& out, clang::DiagnosticOptions* options, const std::string& source,
            Diagnosis& diagnosis)
      : TextDiagnosticPrinter(out, options), source_(source), diagnosis_(diagnosis) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                        const clang::Diagnostic& diagnostic) override {
    TextDiagnosticPrinter::HandleDiagnostic(level, diagnostic);
    if (level < clang::DiagnosticsEngine::Error) return;
    diagnosis_.compiles = false;
    if (!diagnostic.hasSourceManager() || diagnostic.getLocation().isInvalid()) return;
    const clang::SourceManager& sources = diagnostic.getSourceManager();
    const auto [file, offset] = sources.getDecomposedSpellingLoc(diagnostic.getLocation());
    if (!sources.getBufferData(file).starts_with(source_)) return;

    // The prompt's variables are globals, which a lambda uses and cannot capture.
    if (diagnostic.getID() == clang::diag::err_capture_default_non_local &&
        source_[offset] == '&') {
      const size_t next = source_.find_first_not_of(" \n", offset + 1);
      diagnosis_.repairs.push_back({offset, source_[next] == ',' ? next + 1 - offset : 1, ""});
    } else if (diagnostic.getID() == clang::diag::err_capture_non_automatic_variable) {
      const std::string name = diagnostic.getArgIdentifier(0)->getName().str();
      diagnosis_.repairs.push_back({offset + name.size(), 0, " = " + name});
    }
  }

 private:
  const std::string& source_;
  Diagnosis& diagnosis_;
};

NamedDecl* find_in(const DeclContext* scope, llvm::StringRef name) {
  const auto found = scope->lookup(&scope->getParentASTContext().Idents.get(name));
  return found.empty() ? nullptr : found.front();
}

/// What `scope` itself makes visible, such as the names of a structured binding or an enum.
std::vector<NamedDecl*> visible_in(const DeclContext* scope) {
  std::vector<NamedDecl*> all;
  for (const auto& found : scope->lookups()) all.insert(all.end(), found.begin(), found.end());
  return all;
}

/// Whether the two cannot both have their name: overloads can.
bool replaces(const NamedDecl* later, const NamedDecl* earlier) {
  const clang::FunctionDecl *a = later->getUnderlyingDecl()->getAsFunction(),
                            *b = earlier->getUnderlyingDecl()->getAsFunction();
  if (a == nullptr || b == nullptr) return true;
  const clang::ASTContext& context = a->getASTContext();
  const clang::FunctionTemplateDecl *a_template = a->getDescribedFunctionTemplate(),
                                    *b_template = b->getDescribedFunctionTemplate();
  if (a_template != nullptr && b_template != nullptr &&
      !(context.isSameTemplateParameterList(a_template->getTemplateParameters(),
                                            b_template->getTemplateParameters()) &&
        context.isSameConstraintExpr(a->getTrailingRequiresClause(),
                                     b->getTrailingRequiresClause()))) {
    return false;
  }
  return a->isTemplated() == b->isTemplated() &&
         std::ranges::equal(a->parameters(), b->parameters(), [&](const auto* x, const auto* y) {
           return context.hasSameUnqualifiedType(x->getType(), y->getType());
         });
}

bool is_defined(const NamedDecl* declaration) {
  if (const clang::FunctionDecl* function = declaration->getAsFunction())
    return function->isDefined();
  const auto* type = dyn_cast<clang::TagDecl>(declaration);
  return type == nullptr || type->getDefinition() != nullptr;
}

void add_names(const DeclContext* scope, std::vector<std::string>& names) {
  for (const NamedDecl* member : visible_in(scope)) {
    const auto* space = dyn_cast<clang::NamespaceDecl>(member);
    if (member->getIdentifier() != nullptr && !member->isImplicit() &&
        (space == nullptr || !space->isInline()) && member->getAccess() != clang::AS_private &&
        member->getAccess() != clang::AS_protected) {
      names.push_back(member->getName().str());
    }
  }
  const auto* type = dyn_cast<clang::CXXRecordDecl>(scope);
  if (type == nullptr || !type->hasDefinition()) return;
  for (const clang::CXXBaseSpecifier& base : type->bases()) {
    if (base.getAccessSpecifier() == clang::AS_public)
      add_names(base.getType()->getAsCXXRecordDecl(), names);
  }
}

class Cling : public Interpreter {
 public:
  explicit Cling(cling::Interpreter& cling)
      : cling_(cling), initialisers_(new Initialisers(cling)) {
    // adopt() hides a name only once its successor has a value.
    cling_.getRuntimeOptions().AllowRedefinition = false;
    cling_.setCallbacks(std::unique_ptr<Initialisers>(initialisers_));
    // check() has shown them already.
    cling_.getDiagnostics().setIgnoreAllWarnings(true);
  }

  Diagnosis check(const std::string& source, bool in_colour) override {
    Diagnosis diagnosis;
    llvm::raw_string_ostream out(diagnosis.messages);
    out.enable_colors(in_colour);
    clang::DiagnosticsEngine& engine = cling_.getDiagnostics();
    engine.getDiagnosticOptions().ShowColors = in_colour;
    engine.setIgnoreAllWarnings(false);
    engine.setShowOverloads(clang::Ovl_Best);
    Diagnoser diagnoser(out, &engine.getDiagnosticOptions(), source, diagnosis);
    diagnoser.BeginSourceFile(cling_.getCI()->getLangOpts(), &cling_.getCI()->getPreprocessor());
    cling_.replaceDiagnosticConsumer(&diagnoser);
    const auto earlier = loose_statements();
    const auto work = compile(source);
    if (!work) diagnosis.compiles = false;
    if (diagnosis.compiles && loose_statements() > earlier)
      diagnosis = {.compiles = false,
                   .messages = "error: a statement stands where only a declaration can\n"};
    if (work && diagnosis.compiles) check_link(*work, diagnosis);
    return diagnosis;
  }

  std::vector<std::string> names_in(const std::string& source) override {
    std::vector<std::string> names;
    if (!check(source, false).compiles) return names;
    const cling::Interpreter::PushTransactionRAII reading(&cling_);
    const NamedDecl* probe = find_in(prompt(), "keen_probe");
    if (const auto* alias = llvm::dyn_cast_or_null<clang::NamespaceAliasDecl>(probe)) {
      add_names(alias->getNamespace(), names);
    } else if (const auto* name = llvm::dyn_cast_or_null<clang::TypedefNameDecl>(probe)) {
      if (const auto* type = name->getUnderlyingType()->getAsTagDecl()) add_names(type, names);
    }
    return names;
  }

  std::optional<std::vector<Function>> declare(const std::string& source, bool links) override {
    const auto work = compile(source, links);
    if (!work) return {};
    std::vector<Function> functions;
    for (const std::string& name : work->to_call) {
      functions.push_back(reinterpret_cast<Function>(cling_.getAddressOfGlobal(name)));
      if (functions.back() != nullptr) continue;
      llvm::errs() << "error: cling could not link this\n";
      return {};
    }
    return functions;
  }

  std::vector<Declared> adopt(const std::string& cell) override {
    const cling::Interpreter::PushTransactionRAII reading(&cling_);
    std::vector<Declared> declared;
    for (NamedDecl* later : declarations_of(cell)) {
      const auto found = prompt()->lookup(later->getDeclName());
      for (NamedDecl* earlier : std::vector(found.begin(), found.end())) {
        if (!earlier->getDeclContext()->getRedeclContext()->Equals(
                later->getDeclContext()->getRedeclContext()) &&
            replaces(later, earlier)) {
          hide(earlier);
        }
      }
      declared.push_back({later->getNameAsString(), isa<clang::VarDecl, clang::BindingDecl>(later),
                          is_defined(later)});
    }
    return declared;
  }

  void forget(const std::string& cell) override {
    const cling::Interpreter::PushTransactionRAII reading(&cling_);
    for (NamedDecl* declaration : declarations_of(cell)) hide(declaration);
  }

  bool load_library(const std::string& name) override {
    return cling_.loadLibrary(name) == cling::Interpreter::kSuccess;
  }

  bool command(const std::string& line) override {
    if (commands_ == nullptr)
      commands_ = std::make_unique<cling::MetaProcessor>(cling_, llvm::outs());
    cling::Interpreter::CompilationResult result{};
    const bool goes_on = commands_->process(line, result) >= 0;
    commands_->cancelContinuation();
    llvm::outs().flush();
    return goes_on;
  }

  std::vector<std::string> inputs() const override {
    // The first is the call of keen_repl_start.
    return {cling_.getOptions().Inputs.begin() + 1, cling_.getOptions().Inputs.end()};
  }

  void destroy_variables() override { cling_.runAtExitFuncs(); }

 private:
  /// Those outside any function, which clang accepts and cling would silently drop.
  ptrdiff_t loose_statements() const {
    return llvm::count_if(cling_.getCI()->getASTContext().getTranslationUnitDecl()->noload_decls(),
                          [](const auto* each) { return isa<clang::TopLevelStmtDecl>(each); });
  }

  /// A module that fails to link would take the inline functions in it along, for good.
  void check_link(const Initialisers::Work& work, Diagnosis& diagnosis) const {
    const auto is_missing = [&](const std::string& symbol) {
      return cling_.getAddressOfGlobal(symbol) == nullptr;
    };
    const auto missing = std::ranges::find_if(work.needed, is_missing);
    diagnosis.links =
        missing == work.needed.end() && std::ranges::none_of(work.defined, is_missing);
    if (diagnosis.links || work.to_call.empty()) return;
    diagnosis.compiles = false;
    diagnosis.messages +=
        missing == work.needed.end()
            ? "error: cling cannot link a library's thread_local, as std::async and std::call_once "
              "have\n"
            : "error: " + llvm::demangle(*missing) +
                  ", or something that it uses, has no definition that cling can link\n";
  }

  /// Nothing if it does not compile.
  std::optional<Initialisers::Work> compile(const std::string& source, bool links = true) {
    initialisers_->start_deferring(links);
    const bool compiles = cling_.declare(source) == cling::Interpreter::kSuccess;
    Initialisers::Work work = initialisers_->take_deferred();
    if (!compiles) return {};
    return work;
  }

  DeclContext* prompt() const {
    const DeclContext* file = cling_.getCI()->getASTContext().getTranslationUnitDecl();
    return llvm::cast<clang::NamespaceDecl>(find_in(file, kPromptNamespace))->getPrimaryContext();
  }

  std::vector<NamedDecl*> declarations_of(const std::string& cell) const {
    const auto* space = llvm::dyn_cast_or_null<clang::NamespaceDecl>(find_in(prompt(), cell));
    return space == nullptr ? std::vector<NamedDecl*>() : visible_in(space);
  }

  /// It lives on for the code that uses it already.
  void hide(NamedDecl* declaration) const {
    if (llvm::is_contained(prompt()->lookup(declaration->getDeclName()), declaration))
      (*prompt()->getLookupPtr())[declaration->getDeclName()].remove(declaration);
  }

  cling::Interpreter& cling_;
  std::unique_ptr<cling::MetaProcessor> commands_;
  Initialisers* initialisers_;  ///< cling owns it.
};

}  // namespace

/// `errors` is the real standard error, which the launcher has filtered until now.
extern "C" [[noreturn]] void keen_repl_start(void* cling, int errors, const char* prefix,
                                             const char* history) {
  dup2(errors, STDERR_FILENO);
  close(errors);
  // Static objects may use it until the very end.
  auto* interpreter = new Cling(*static_cast<cling::Interpreter*>(cling));
  const bool is_interactive = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  run_prompt(*interpreter, is_interactive ? make_line_editor(history).get() : nullptr,
             std::string(prefix) + "/include");
  std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace keen::detail::repl
