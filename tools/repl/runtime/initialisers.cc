#include "initialisers.h"

#include <clang/AST/Attr.h>
#include <clang/AST/Decl.h>
#include <clang/AST/GlobalDecl.h>
#include <cling/Interpreter/Transaction.h>
#include <cling/Utils/AST.h>
#include <llvm/IR/Module.h>

#include <utility>

#include "engine.h"

namespace keen::detail::repl {

Initialisers::Work Initialisers::take_deferred() {
  is_deferring_ = false;
  return std::exchange(work_, {});
}

void Initialisers::TransactionCodeGenFinished(const cling::Transaction& transaction) {
  llvm::Module* module = transaction.getModule();
  if (module == nullptr) return;
  // cling takes the local symbols of one name in two modules for one.
  for (llvm::Function& function : *module) {
    if (function.getName().starts_with("__cxx_global_")) function.setName(new_name());
  }

  // clang defines an internal variable anew in each module that uses it. From the second on, it
  // must have nothing to do for it.
  for (const auto& call : llvm::make_range(transaction.decls_begin(), transaction.decls_end())) {
    for (clang::Decl* declaration : call.m_DGR) note_internal_variables(declaration);
  }
  std::erase_if(internal_variables_, [&](const auto& entry) {
    const auto& [symbol, variable] = entry;
    if (module->getNamedGlobal(symbol) == nullptr) return false;
    variable->addAttr(clang::NoDestroyAttr::CreateImplicit(variable->getASTContext()));
    if (!variable->hasConstantInitialization()) variable->setInit(nullptr);
    return true;
  });

  if (is_deferring_) defer(*module);
}

void Initialisers::note_internal_variables(clang::Decl* declaration) {
  if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
    for (clang::Decl* inner : llvm::cast<clang::DeclContext>(declaration)->noload_decls())
      note_internal_variables(inner);
  }
  auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
  if (variable == nullptr || variable->isTemplated() || variable->isExternallyVisible() ||
      !variable->hasInit()) {
    return;
  }
  std::string symbol;
  cling::utils::Analyze::maybeMangleDeclName(variable, symbol);
  internal_variables_[symbol] = variable;
}

void Initialisers::defer(llvm::Module& module) {
  if (llvm::GlobalVariable* list = module.getNamedGlobal("llvm.global_ctors")) {
    for (const llvm::Use& entry : list->getInitializer()->operands()) {
      auto& function = *llvm::cast<llvm::Function>(llvm::cast<llvm::User>(entry)->getOperand(1));
      function.setName(new_name());
      function.setLinkage(llvm::GlobalValue::ExternalLinkage);
      function.setComdat(nullptr);
      work_.to_call.push_back(function.getName().str());
    }
    list->eraseFromParent();
  }
  for (const llvm::Function& function : module) {
    if (function.getName().starts_with(kStatementPrefix))
      work_.to_call.push_back(function.getName().str());
  }
  for (llvm::GlobalObject& object : module.global_objects()) {
    if (object.getName().starts_with("llvm.") || object.isThreadLocal()) continue;
    const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&object);
    if (object.hasExternalLinkage() && !object.isDeclaration()) {
      work_.defined.push_back(object.getName().str());
    } else if (object.hasExternalLinkage() && !object.use_empty()) {
      work_.needed.push_back(object.getName().str());
    } else if (!links_ && object.hasLinkOnceLinkage() &&
               (variable == nullptr || variable->isConstant())) {
      object.setComdat(nullptr);
      object.setName(object.getName() + "." + new_name());
    }
  }
}

}  // namespace keen::detail::repl
