// Editing, history and completion, from libedit.

#include "engine.h"

#if __has_include(<histedit.h>)

#include <histedit.h>
#include <langinfo.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <clocale>
#include <cstdio>

namespace keen::detail::repl {
namespace {

constexpr int kRemembered = 5000;
constexpr size_t kMostListed = 120;

void list(const std::vector<std::string>& words) {
  winsize size{};
  const size_t columns = ioctl(1, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  const size_t width = std::ranges::max(words, {}, &std::string::size).size() + 2;
  const size_t across = std::max<size_t>(1, columns / width);
  for (size_t i = 0; i < std::min(words.size(), kMostListed); ++i)
    std::printf("%s%-*s", i % across == 0 ? "\n" : "", static_cast<int>(width), words[i].c_str());
  if (words.size() > kMostListed) std::printf("\nand %zu more", words.size() - kMostListed);
  std::printf("\n");
}

class Editline : public LineEditor {
 public:
  explicit Editline(std::string history_file) : history_file_(std::move(history_file)) {
    // NOLINTBEGIN(concurrency-mt-unsafe): no other thread has started.
    // In the C locale it would drop all that is not ASCII.
    std::setlocale(LC_CTYPE, "");
    if (std::string_view(nl_langinfo(CODESET)) == "ANSI_X3.4-1968")
      std::setlocale(LC_CTYPE, "C.UTF-8");
    // NOLINTEND(concurrency-mt-unsafe)
    editor_ = el_init("keen", stdin, stdout, stderr);
    history(history_, &event_, H_SETSIZE, kRemembered);
    history(history_, &event_, H_SETUNIQUE, 1);
    history(history_, &event_, H_LOAD, history_file_.c_str());
    el_set(editor_, EL_CLIENTDATA, this);
    el_set(editor_, EL_EDITOR, "emacs");
    el_set(editor_, EL_SIGNAL, 1);
    el_set(editor_, EL_HIST, history, history_);
    el_set(editor_, EL_PROMPT, +[](EditLine* editor) { return of(editor).prompt_.data(); });
    el_set(
        editor_, EL_ADDFN, "complete", "Completes a name",
        +[](EditLine* editor, int) { return of(editor).complete(); });
    // As a key, Ctrl-C cannot be missed between two reads, as a signal can.
    el_set(editor_, EL_SETTY, "-d", "-intr", nullptr);
    el_set(
        editor_, EL_ADDFN, "interrupt", "Drops the line", +[](EditLine* editor, int) {
          of(editor).is_interrupted_ = true;
          return static_cast<unsigned char>(CC_EOF);
        });
    for (const auto& [key, action] :
         {std::pair("^C", "interrupt"), std::pair("^I", "complete"),
          std::pair("^R", "em-inc-search-prev"), std::pair("^W", "ed-delete-prev-word"),
          std::pair("\\e[3~", "ed-delete-next-char"), std::pair("\\e[1;5C", "em-next-word"),
          std::pair("\\e[1;5D", "ed-prev-word")}) {
      el_set(editor_, EL_BIND, key, action, nullptr);
    }
    el_source(editor_, nullptr);
  }
  Editline(const Editline&) = delete;
  Editline& operator=(const Editline&) = delete;
  ~Editline() override {
    el_end(editor_);
    history_end(history_);
  }

  Line read(const std::string& prompt, const Completer& completer) override {
    prompt_ = prompt;
    completer_ = &completer;
    int count = 0;
    is_interrupted_ = false;
    el_set(editor_, EL_PREP_TERM, 1);
    const char* typed = el_gets(editor_, &count);
    if (is_interrupted_ || (count < 0 && errno == EINTR)) return {Line::kInterrupted};
    if (typed == nullptr) return {Line::kEnd};
    std::string text = typed;
    if (text.ends_with('\n')) text.pop_back();
    if (text.find_first_not_of(" \t") != std::string::npos) remember(text);
    return {Line::kText, text};
  }

 private:
  static Editline& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<Editline*>(self);
  }

  /// The file is read again first, so that several REPLs can share it.
  void remember(const std::string& text) {
    history(history_, &event_, H_ENTER, text.c_str());
    History* stored = history_init();
    history(stored, &event_, H_SETSIZE, kRemembered);
    history(stored, &event_, H_SETUNIQUE, 1);
    history(stored, &event_, H_LOAD, history_file_.c_str());
    history(stored, &event_, H_ENTER, text.c_str());
    history(stored, &event_, H_SAVE, history_file_.c_str());
    history_end(stored);
  }

  unsigned char complete() {
    const LineInfo* line = el_line(editor_);
    const std::string before(line->buffer, line->cursor);
    if (before.find_first_not_of(' ') == std::string::npos) {
      el_insertstr(editor_, "  ");
      return CC_REFRESH;
    }
    const std::vector<std::string> words = (*completer_)(before);
    if (words.empty()) return CC_ERROR;
    const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const size_t typed =
        std::find_if_not(before.rbegin(), before.rend(), is_in_name) - before.rbegin();
    std::string common = words[0];
    for (const std::string& word : words)
      common.erase(std::ranges::mismatch(common, word).in1, common.end());
    if (common.size() > typed) {
      el_insertstr(editor_, common.substr(typed).c_str());
      return CC_REFRESH;
    }
    list(words);
    return CC_REDISPLAY;
  }

  std::string history_file_;
  History* history_ = history_init();
  HistEvent event_{};
  EditLine* editor_ = nullptr;
  std::string prompt_;
  bool is_interrupted_ = false;
  const Completer* completer_ = nullptr;
};

}  // namespace

std::unique_ptr<LineEditor> make_line_editor(const std::string& history_file) {
  return std::make_unique<Editline>(history_file);
}

}  // namespace keen::detail::repl

#else

namespace keen::detail::repl {
std::unique_ptr<LineEditor> make_line_editor(const std::string& /*history_file*/) { return {}; }
}  // namespace keen::detail::repl

#endif
