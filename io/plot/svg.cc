#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <keen/io/plot/canvas.h>

#include <array>
#include <iterator>

namespace keen::detail::plot {
namespace {

std::string hex(Colour c) { return fmt::format("#{:02x}{:02x}{:02x}", c[0], c[1], c[2]); }

std::string attributes_of(Box box) {
  return fmt::format(R"(x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")", box.x, box.y,
                     box.width, box.height);
}

class Svg : public Canvas {
 public:
  void start(double width, double height) override {
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" )"
        R"(viewBox="0 0 {0:.0f} {1:.0f}" font-family="sans-serif" font-size="13">)",
        width, height);
    fill({0, 0, width, height}, kWhite, 1);
  }

  void line(std::span<const Point> points, Colour colour, double thickness) override {
    std::string places;
    for (const auto [x, y] : points) places += fmt::format(" {:.1f},{:.1f}", x, y);
    add(R"(<polyline fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round" points="{}"/>)",
        hex(colour), thickness, places.substr(1));
  }

  void dot(Point centre, Colour colour) override {
    add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"/>)", centre.x, centre.y, kDotRadius,
        hex(colour));
  }

  void fill(Box box, Colour colour, double opacity) override {
    add(R"(<rect {} fill="{}" fill-opacity="{}"/>)", attributes_of(box), hex(colour), opacity);
  }

  void image(Box box, const Pixels& pixels) override {
    // Browsers follow the style, and other viewers the attribute.
    add(R"(<image {} preserveAspectRatio="none" image-rendering="optimizeSpeed" )"
        R"(style="image-rendering:pixelated" href="data:image/png;base64,{}"/>)",
        attributes_of(box), absl::Base64Escape(pixels.png()));
  }

  void text(Point place, std::string_view text, TextStyle style) override {
    constexpr std::array kAnchors = {"start", "middle", "end"};
    std::string escaped;
    for (const char c : text)
      escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
    add(R"svg(<text transform="translate({:.1f} {:.1f}){}" y="4.5" text-anchor="{}" fill="{}">{}</text>)svg",
        place.x, place.y, style.reads_upwards ? " rotate(-90)" : "",
        kAnchors[static_cast<size_t>(style.anchor)], hex(style.colour), escaped);
  }

  std::string file() const { return file_ + "</svg>\n"; }

 private:
  template <class... Args>
  void add(fmt::format_string<Args...> element, Args&&... arguments) {
    file_.append(fmt::format(element, std::forward<Args>(arguments)...)).append("\n");
  }

  std::string file_;
};

}  // namespace

std::string as_svg(const Content& content) {
  Svg svg;
  draw(content, svg);
  return svg.file();
}

}  // namespace keen::detail::plot
