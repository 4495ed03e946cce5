// Lays out the nodes that nodes.py builds. All text arrives as JSON strings, never as markup.
#let data = json("data.json")
#let px = 0.75pt * data.scale
#let colours = data.colours.pairs().map(((name, code)) => (name, rgb(code))).to-dict()
#let max-word-length = 28
#let cell-padding = 6 * px

#set document(title: data.title, description: data.description, author: data.product, date: none)
#set text(font: data.fonts, size: 12 * px, top-edge: 1em, bottom-edge: -0.35em, overhang: false)
#set text(ligatures: false)
#set par(leading: 0pt, spacing: 0pt, linebreaks: "simple")
#set block(spacing: 0pt)

// Typst's SVG has glyph outlines, so for SVG it only reports where the words and plots belong.
#let report-position(..fields) = place(top + left, context {
  let (x, y) = here().position()
  [#metadata((x: x.pt(), y: y.pt(), ..fields.named()))<position>]
})

// A line may break between boxes, so a long word is split into several.
#let show-words(span, size) = {
  let previous-end = none
  for match in span.text.matches(regex("[^ ]{1," + str(max-word-length) + "}| ")) {
    if match.text == " " { " " } else if not data.is_svg { box(match.text) } else {
      let separator = if previous-end != none { span.text.slice(previous-end, match.start) }
      previous-end = match.end
      let style = (size: size.pt(), colour: span.colour, bold: span.bold)
      box(hide(match.text) + report-position(text: match.text, separator: separator, ..style))
    }
  }
}

#let show-span(span, scale: 1) = {
  let size = span.size * px * scale * data.font_scale
  set text(size: size, fill: rgb(span.colour), weight: if span.bold { "bold" } else { "regular" })
  if "indent" in span { h(span.indent * px, weak: true) }
  if span.swatch != none { box(square(size: 0.75em, fill: rgb(span.swatch))) + h(0.35em) }
  let has-long-word = span.text.split().any(word => word.len() > max-word-length)
  if data.is_svg or has-long-word { show-words(span, size) } else { span.text }
}

#let show-spans(spans, scale: 1) = spans.map(show-span.with(scale: scale)).join()

#let show-sample(entry) = {
  if type(entry.colour) == array {
    let fill = gradient.linear(..entry.colour.map(rgb), space: rgb)
    return h(4 * px) + box(width: 44 * px, height: 8 * px, fill: fill) + h(4 * px)
  }
  let colour = rgb(entry.colour)
  let sample = if entry.shape in ("line", "dashed") {
    let dash = if entry.shape == "dashed" { (4 * px, 2 * px) }
    move(dy: 4.5 * px, line(length: 14 * px, stroke: (paint: colour, thickness: 2 * px, dash: dash)))
  } else {
    let is-hollow = entry.shape in ("ring", "outline")
    let style = if is-hollow { (stroke: colour + 1.5 * px) } else { (fill: colour) }
    let radius = if entry.shape in ("dot", "ring") { 50% } else { 0% }
    square(size: 9 * px, radius: radius, ..style)
  }
  box(height: 9 * px, inset: (left: px), sample) + h(4 * px)
}

#let show-legend(node, width) = {
  let entries = node.entries.map(entry => box(if type(entry.colour) == array {
    show-span(entry.label) + show-sample(entry) + show-span(entry.end)
  } else { show-sample(entry) + show-span(entry.label) }))
  let build(count) = {
    let title = if node.title.text != "" { (show-span(node.title),) } else { () }
    let omitted = entries.len() - count
    let note = if omitted > 0 {
      (box(show-span(node.note + (text: "and " + str(omitted) + " more"))),)
    } else { () }
    block(width: width, (title + entries.slice(0, count) + note).join(h(10 * px, weak: true)))
  }
  let count = calc.min(entries.len(), 60)
  while count > 1 and measure(build(count)).height > 5 * 17 * px { count -= 1 }
  build(count)
}

// Returns the column widths, and the font scale at which the numbers fit. Only text wraps.
#let fit-columns(node, width) = {
  let get-width(spans) = measure(show-spans(spans)).width + 0.1pt
  let get-word-width(spans) = {
    let words = spans.map(span => span.text.split().map(word => span + (text: word))).flatten()
    get-width(words.sorted(key: word => -word.text.len()).slice(0, calc.min(words.len(), 1)))
  }
  let (minimum, preferred) = array.zip(..node.header.enumerate().map(((index, heading)) => {
    let cells = node.rows.map(row => row.at(index))
    let body = calc.max(8 * px, ..cells.map(get-width))
    let wrapped = if index >= node.text_columns { body } else {
      calc.max(calc.min(body, 110 * px), calc.min(get-word-width(cells.flatten()), 200 * px))
    }
    let minimum = calc.max(wrapped, get-word-width(heading))
    (minimum, calc.max(minimum, body, get-width(heading)))
  }), (0pt, 0pt)).map(widths => widths.slice(0, -1))
  let available = calc.max(width - 2 * cell-padding * minimum.len(), 8 * px * minimum.len())
  let scale = calc.min(available / minimum.sum(), 1)
  let widths = if scale < 1 { minimum } else if preferred.sum() <= available { preferred } else {
    let fraction = (available - minimum.sum()) / (preferred.sum() - minimum.sum())
    minimum.zip(preferred).map(((low, high)) => low + (high - low) * fraction)
  }
  let stretch = available / widths.sum()
  (widths.map(width => width * stretch + 2 * cell-padding), calc.max(scale, 0.58))
}

#let show-table(node, width) = {
  let (columns, scale) = fit-columns(node, width)
  let show-cells(cells) = cells.map(show-spans.with(scale: scale))
  let has-header = node.header.flatten().any(span => span.text != "")
  let build(count) = block(width: width, {
    if node.title.text != "" { block(show-span(node.title), sticky: true) }
    table(
      columns: columns,
      inset: (x: cell-padding, y: 3 * px),
      align: (x, y) => if x < node.text_columns { left } else { right },
      stroke: (x, y) => (bottom: px + if y == 0 and has-header { colours.faint } else { colours.rule }),
      ..if has-header { (table.header(..show-cells(node.header)),) },
      ..node.rows.slice(0, count).map(show-cells).flatten(),
    )
    if count < node.row_count { show-span(node.notes.at(count)) }
  })
  let (low, high) = (1, node.rows.len())
  if node.max_height == none or measure(build(high)).height <= node.max_height * px { low = high }
  while low < high {
    let middle = calc.ceil((low + high) / 2)
    if measure(build(middle)).height <= node.max_height * px { low = middle } else { high = middle - 1 }
  }
  build(calc.min(low, node.rows.len()))
}

#let show-node(node, width) = {
  if node.kind == "text" {
    let paragraphs = node.paragraphs.map(spans => block(width: width, show-spans(spans)))
    stack(spacing: node.gap * px, ..paragraphs)
  } else if node.kind == "legend" { show-legend(node, width) } else if node.kind == "table" {
    show-table(node, width)
  } else if node.kind == "plot" {
    let size = (width: node.width * px, height: node.height * px)
    block(height: node.legend_height * px, show-legend(node.legend, width))
    block(..size, if data.is_svg { report-position(svg: node.svg) } else {
      image(bytes(node.svg), format: "svg", ..size)
    })
  } else if node.kind == "column" {
    node.children.map(child => block(show-node(child, width))).join(v(node.gap * px))
  } else if node.kind == "row" {
    let widths = node.widths.map(width => width * px)
    let cells = node.children.zip(widths).map(pair => show-node(..pair))
    grid(columns: widths, column-gutter: node.gap * px, ..cells)
  }
}

#let show-figure(page-size) = context {
  let body = show-node(data.body, (page-size.width - 2 * page-size.margin) * px)
  let height = calc.max(measure(body).height + 2 * page-size.margin * px, page-size.height * px)
  page(width: page-size.width * px, height: height + 0.001pt, margin: page-size.margin * px, body)
}

#let show-report(page-size) = {
  let (width, height) = (page-size.width, page-size.height).map(side => (side - 2 * page-size.margin) * px)
  let footer = context grid(
    columns: (1fr, auto),
    column-gutter: 20 * px,
    show-span(data.footer),
    show-span(data.footer + (text: str(here().page()) + " / " + str(counter(page).final().first()))),
  )
  set page(paper: "a4", flipped: true, margin: page-size.margin * px, footer: footer)
  show heading: it => block(sticky: true, below: 6 * px, it.body)
  for section in data.body {
    context {
      let title = heading(show-span(section.title))
      let available = height - measure(title, width: width).height - 7 * px
      let items = section.children.map(node => {
        let item = block(width: width, breakable: node.kind == "table", show-node(node, width))
        let factor = if node.kind == "table" { 1 } else { available / calc.max(measure(item).height, 1pt) }
        if factor < 1 { block(scale(factor * 100%, reflow: true, item)) } else { item }
      })
      let body = title + items.join(v(22 * px, weak: true))
      // A section that fits on one page is kept together.
      block(above: 22 * px, breakable: measure(body, width: width).height > height, body)
    }
  }
}

#if data.mode == "figure" { show-figure(data.page) } else if data.mode == "report" {
  show-report(data.page)
} else {
  context {
    let heights = data.body.map(((node, width)) => measure(show-node(node, width * px)).height / px)
    [#metadata(heights)<heights>]
  }
}
