#include <keen/io/csv/sheet.h>

#include <fmt/ranges.h>
#include <keen/io/csv/encoding.h>
#include <keen/io/csv/layout.h>
#include <keen/io/limits.h>

#include <algorithm>

namespace keen::detail::csv {
namespace {

/// The line of the first of the last `count` rows.
int64_t first_footer_line(const Layout& layout, const CsvOptions& options, size_t count) {
  if (count == 0) return INT64_MAX;
  RecordReader reader(layout.table, layout.separator, options.skip_lines);
  std::vector<int64_t> lines;
  for (Record record; reader.next(record);) lines.push_back(record.line);
  if (reader.fault() != nullptr) return INT64_MAX;
  return count < lines.size() ? lines[lines.size() - count] : 0;
}

[[noreturn]] void refuse_length(const FileName& file, const Record& row, const Record& first,
                                size_t width) {
  file.fail(
      "line {}, column {}: the row ends after cell {}, but line {} has {}; correct it, or set "
      ".skip_lines "
      "= {{{}}} to leave it out, .first_line if the table starts later, or .separator",
      row.line, std::min(row.size(), width) + 1, row.size(), first.line, width, row.line);
}

bool repeats(const Record& row, const Record& header) {
  return row.size() == header.size() && row.ends == header.ends &&
         std::equal(row.text, row.text + row.ends.back(), header.text);
}

}  // namespace

Sheet::Sheet(const MappedFile& file, const CsvOptions& options) : path_(file.path) {
  std::string converted;
  const Layout layout = find_layout(file, decode(file, options.encoding, converted), options);
  const int64_t footer = first_footer_line(layout, options, options.footer_rows.value_or(0));
  const Speller spell(options);
  RecordReader reader(layout.table, layout.separator, options.skip_lines);
  const auto next = [&](Record& record) {
    if (reader.next(record)) return record.line < footer;
    if (const SyntaxFault* fault = reader.fault()) {
      file.fail("line {}, column {}: {}; correct it, or set .skip_lines or .separator", fault->line,
                fault->cell + 1, fault->cause);
    }
    return false;
  };

  Record first;
  if (!next(first)) file.fail("there is no table in the file: it has no rows to read");
  stride_ = first.size();
  limits::Allowance allowance(file, file.bytes().size());
  allowance.take(stride_ * (sizeof(Column) + sizeof(std::string)), "columns");
  columns_.resize(stride_);
  names_.resize(stride_);
  if (layout.has_header) {
    for (size_t i = 0; i < stride_; ++i) names_[i] = first[i];
  } else {
    add_row(first, spell);
  }

  // Whether a row is too short is known only once the empty columns are.
  Record shortest = first;
  const size_t bytes = reader.bytes_left();
  for (Record record; next(record);) {
    if (record.size() != stride_) {
      if (record.size() == 1 && record.extent() == 0) continue;
      if (record.extent() > stride_) refuse_length(file, record, first, stride_);
      if (record.size() < first.extent()) refuse_length(file, record, first, first.extent());
      if (record.size() < shortest.size()) shortest = record;
      if (record.size() < stride_)
        allowance.take((stride_ - record.size()) * sizeof(uint32_t), "short rows, once padded,");
    }
    if (layout.has_header && !options.header && repeats(record, first)) {
      file.fail(
          "line {}: the row repeats the header; set .skip_lines = {{{}}} to leave it out, or "
          ".header = true to keep it",
          record.line, record.line);
    }
    add_row(record, spell);
    // Growing by doubling would copy the largest array, and touch twice its memory.
    if (constexpr size_t kSampled = 256; rows() == kSampled) {
      const size_t expected = kSampled * bytes / (bytes - reader.bytes_left()) * 9 / 8;
      rows_.reserve(expected);
      ends_.reserve(std::min(expected * stride_, bytes));
    }
  }
  text_ = reader.release();

  drop_empty_columns();
  if (shortest.size() < names_.size()) refuse_length(file, shortest, first, names_.size());
  if (!layout.has_header) {
    for (size_t i = 0; i < names_.size(); ++i) names_[i] = std::to_string(i);
  }
  if (!options.footer_rows) refuse_totals(file);
  Column::settle(columns_, layout.separator, options.decimal);
}

void Sheet::add_row(const Record& record, const Speller& spell) {
  const size_t row = rows();
  rows_.push_back({.text = record.text, .line = record.line});
  const size_t given = std::min(record.size(), stride_);
  ends_.insert(ends_.end(), record.ends.begin(), record.ends.begin() + given);
  ends_.resize((row + 1) * stride_, record.ends.back());
  uint32_t* const ends = &ends_[row * stride_];
  uint32_t begin = 0;
  for (size_t i = 0; i < stride_; ++i) {
    const Spelling spelling = spell({record.text + begin, ends[i] - begin});
    begin = ends[i];
    if (spelling == Spelling::kMissing) ends[i] |= kMissingBit;
    columns_[i].note(spelling, row);
  }
}

void Sheet::drop_empty_columns() {
  while (names_.size() > 1 && names_.back().empty()) {
    for (size_t row = 0; row < rows(); ++row) {
      if (!cell(row, names_.size() - 1).empty()) return;
    }
    names_.pop_back();
    columns_.pop_back();
  }
}

void Sheet::refuse_totals(const FileName& file) const {
  constexpr std::array kWords = {"total",
                                 "totals",
                                 "grand total",
                                 "sum",
                                 "summe",
                                 "gesamt",
                                 "gesamtergebnis",
                                 "totaal",
                                 "eindtotaal",
                                 "totale",
                                 "totale complessivo",
                                 "total général",
                                 "total general",
                                 "total geral",
                                 "average"};
  if (rows() < 2 || std::ranges::all_of(columns_, &Column::is_text)) return;
  const size_t last = rows() - 1;
  size_t column = 0;
  while (column + 1 < names_.size() && cell(last, column).empty()) ++column;
  std::string_view word = cell(last, column);
  for (size_t row = 0; row < last; ++row) {
    if (cell(row, column) == word) return;
  }
  if (word.ends_with(':')) word.remove_suffix(1);
  if (std::ranges::find(kWords, lowered(word)) == kWords.end()) return;
  refuse(file.op, last, column,
         "seems to start a row of totals; set .footer_rows = 1 to leave it out, or 0 to keep it");
}

size_t Sheet::find(const char* op, const ColumnKey& key) const {
  const auto count = static_cast<int64_t>(names_.size());
  if (key.index) {
    if (*key.index < -count || *key.index >= count) {
      fail(ErrorKind::kIndex, op, "{}: the index {} is out of range for {} columns", path_,
           *key.index, count);
    }
    return *key.index < 0 ? *key.index + count : *key.index;
  }
  const auto find_by = [&](const auto& matches) -> std::optional<size_t> {
    const auto found = std::ranges::find_if(names_, matches);
    if (found == names_.end()) return std::nullopt;
    if (const auto other = std::find_if(found + 1, names_.end(), matches); other != names_.end()) {
      fail(ErrorKind::kValue, op,
           "{}: the columns at the indices {} and {} are both named {}; give an index", path_,
           found - names_.begin(), other - names_.begin(), cited(key.name));
    }
    return found - names_.begin();
  };
  if (const auto exact = find_by([&](const std::string& name) { return name == key.name; })) {
    return *exact;
  }
  const std::string lower = lowered(key.name);
  if (const auto loose = find_by([&](const std::string& name) { return lowered(name) == lower; })) {
    return *loose;
  }
  std::vector<std::string> shown(std::min<size_t>(count, 20));
  std::transform(names_.begin(), names_.begin() + shown.size(), shown.begin(), cited);
  fail(ErrorKind::kValue, op, "{}: no column is named {}; the names are {}{}", path_,
       cited(key.name), fmt::format("{}", fmt::join(shown, ", ")),
       shown.size() < names_.size() ? ", ..." : "");
}

void Sheet::refuse(const char* op, size_t row, size_t column, std::string_view cause) const {
  int64_t line = rows_[row].line;
  for (size_t i = 0; i < column; ++i) line += std::ranges::count(cell(row, i), '\n');
  const std::string_view text = cell(row, column);
  FileName{op, path_}.fail("line {}, column {} ({}): {} {}", line, column + 1,
                           cited(names_[column]), text.empty() ? "the empty cell" : cited(text),
                           cause);
}

void Sheet::check_numbers(const char* op, size_t column) const {
  const std::optional<Objection>& objection = columns_[column].objection();
  if (!objection) return;
  const size_t row = objection->row;
  if (!objection->cause.empty()) refuse(op, row, column, objection->cause);
  if (is_number(Speller({.decimal = '.'})(cell(row, column)))) {
    refuse(op, row, column,
           "is ambiguous; set .decimal if the spaces separate thousands, or .separator = ' ' if "
           "they separate cells");
  }
  if (columns_[column].is_text()) {
    refuse(op, row, column,
           fmt::format("is not a number; read a column of text with classes() or strings(){}",
                       names_.size() == 1 ? ", or set .separator if there are several" : ""));
  }
  refuse(
      op, row, column,
      fmt::format("is not a number; add it to .missing to read it as NaN, or set .skip_lines = "
                  "{{{}}} to leave the row out{}",
                  rows_[row].line, row == 0 ? ", or .first_line if the table starts there" : ""));
}

}  // namespace keen::detail::csv
