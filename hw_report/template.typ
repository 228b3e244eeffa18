// The layout of the report. to_typst.lua and pdf.py call these functions.

#let text-width = 6.5in
#let page-margin = (x: (210mm - text-width) / 2, top: 16mm, bottom: 19mm)
#let text-height = 297mm - page-margin.top - page-margin.bottom
#let small-size = 9pt
#let serif-fonts = (
  (name: "Libertinus Serif", covers: regex("[\p{Greek}_]")),
  "New Computer Modern", "Libertinus Serif", "DejaVu Serif", "DejaVu Sans", "New Computer Modern Math",
)
#let mono-fonts = ("DejaVu Sans Mono", "DejaVu Sans")

#let (fits, characters) = (fits: (), characters: ()) + json("layout.json")

// Text without ligatures (the font would join -- to a dash), in which a very long word may break anywhere.
#let verbatim(string, style: text) = text(ligatures: false, {
  let is-long(part) = part.contains(regex("\S{45}"))
  let allow-breaks(word) = if is-long(word) { word.clusters().map(style).join(box()) } else { style(word) }
  if is-long(string) { string.split(" ").map(allow-breaks).join(style(" ")) } else { style(string) }
})

// Content that cannot be printed gets a warning box, and a warning in the command's closing list.

#let current-cell = state("current-cell", "")
#let emit-warning(message) = context [#metadata((current-cell.get(), message))<warning>]
#let warning-box(message, title: "Not printed") = box(
  stroke: 0.6pt + rgb("#b03a00"), fill: rgb("#fff4ea"), inset: 4pt, {
    set par(justify: false)
    align(left, text(size: small-size, weight: "regular")[*#title:* #verbatim(message).])
  },
)
#let unprintable(subject) = emit-warning("not printed: " + subject) + warning-box(subject)
#let stale-notice(reason) = {
  emit-warning("may be out of date: " + reason) + warning-box(reason, title: "May be out of date")
}

#let missing-glyphs(examples, code-point, has-box) = {
  let describe(list) = "characters shown as ☒, such as " + list + ". Install a font that has them, such as Noto"
  emit-warning("not printed: " + describe(examples))
  if has-box { warning-box(describe(code-point)) }
}

#let anchor(name) = [#metadata(none)#label(name)]
#let internal-link(name, body) = context {
  let matches = query(label(name))
  if matches == () { body } else { link(matches.last().location(), body) }
}

#let paper(body) = {
  set page(paper: "a4", margin: page-margin, numbering: "1")
  set text(font: serif-fonts, size: 10pt)
  set raw(tab-size: 4)
  set par(justify: true, leading: 0.58em, spacing: 0.95em)
  set list(indent: 0.6em)
  set enum(indent: 0.6em)
  show heading: set par(justify: false)
  show heading: set text(size: 10pt, hyphenate: false)
  show heading: set block(above: 1.4em, below: 0.8em)
  show heading.where(level: 1): set text(size: 15pt)
  show heading.where(level: 2): set text(size: 12pt)
  show heading.where(level: 3): set text(size: 10.5pt)
  show link: set text(fill: rgb("#1a4a8a"))
  show raw: set text(font: mono-fonts, hyphenate: false)
  show raw: it => {
    show regex("\p{Greek}\p{Mn}+"): set text(font: "DejaVu Sans")  // the monospaced font misplaces the accent
    it
  }
  show quote: it => block(width: 100%, inset: (left: 9pt, y: 3pt), stroke: (left: 2pt + luma(170)), it.body)
  body
  // Queried by typeset.py. A character without a glyph has the bounds of a noncharacter.
  let measure-glyph(character) = measure(text(top-edge: "bounds", bottom-edge: "bounds", character))
  let is-missing(character) = measure-glyph(character) == measure-glyph("\u{10FFFF}")
  context [#metadata(characters.filter(is-missing))<missing-glyphs>]
  let get-pages(selector) = query(selector).sorted(key: mark => mark.value).map(mark => mark.location().page())
  context [#metadata(get-pages(<written>).zip(get-pages(<printed>)).map(((a, b)) => a == b))<fits-in-place>]
}

// Front matter

#let title-block(title, subtitle: (), author: (), date: ()) = {
  set document(title: title, author: author)
  set par(justify: false, spacing: 9pt)
  set text(size: 11pt, hyphenate: false)
  set align(center)
  block(below: 11pt, text(size: 18pt, weight: "bold", title))
  for line in subtitle { par(text(size: 12.5pt, verbatim(line))) }
  if author != () { par(author.map(name => box(inset: (x: 9pt), verbatim(name))).join(" ")) }
  for line in date { par(verbatim(line)) }
}

#let front-heading(name) = block(above: 13pt, below: 6pt, sticky: true, text(size: 11pt, strong(name)))

#let table-of-contents() = context {
  let headings = query(heading).filter(it => it.level <= 2)
  if headings.len() < 2 { return }
  set par(justify: false, leading: 0.45em)
  let top-level = calc.min(..headings.map(it => it.level))
  let entries = headings.map(it => block(above: 5pt, inset: (left: (it.level - top-level) * 0.9em), {
    show link: set text(fill: black)
    set text(size: small-size, weight: if it.level == 1 { "bold" } else { "regular" })
    let leader = box(width: 1fr, inset: (x: 2pt), if it.level > 1 { repeat(gap: 2pt)[.] })
    let number = align(right + bottom)[#it.location().page()]
    link(it.location(), grid(columns: (1fr, 1.6em), it.body + leader, number))
  }))
  let half = calc.ceil(headings.len() / 2)
  let split-candidates = range(calc.max(1, half - 3), calc.min(half + 4, headings.len()))
  let split = split-candidates.filter(n => headings.at(n).level == 1).at(0, default: half)
  front-heading[Contents]
  block(below: 18pt, grid(
    columns: (1fr, 1fr), gutter: 20pt, entries.slice(0, split).join(), entries.slice(split).join(),
  ))
}

// Code and plain text: 110 characters fit a line.

#let code-block(groups, language, ..style) = block(width: 100%, spacing: 6pt, ..style, {
  set par(justify: false, leading: 0.5em)
  show raw: set text(size: 6.9pt)
  show raw.line: it => if it.text.len() <= 110 { it } else {
    show text: run => {  // a long line may break between any two words or signs
      let parts = run.text.matches(regex("[\w.]{1,30}|.")).map(part => part.text)
      let is-number = run.text.match(regex("^[\d.]+$")) != none  // highlighting splits 0.1 into three runs
      if parts.len() > 1 { parts.join(box()) } else if is-number { run } else { box() + run }
    }
    it
  }
  for lines in groups.map(lines => lines.chunks(200)).join() {  // a single raw block would take quadratic time
    block(spacing: 4pt, breakable: lines.len() > 15, raw(lines.join("\n"), lang: language, block: true))
  }
})

#let wrap-line(line) = if line.len() <= 110 { line } else {
  line.matches(regex(".{1,110}$|.{0,109} |.{110}")).map(part => part.text)
}

#let plain-text(source) = code-block(
  (source.split("\n").map(wrap-line).flatten(),), none, inset: (left: 5pt, y: 2pt),
)

// A page may end between two definitions, but not inside a short one.
#let listing(source, language, is-cell) = code-block(
  source.replace(regex("\n\n(def|class) "), match => "\n \u{0}" + match.text.slice(2)).split("\u{0}")
    .map(part => part.split("\n").map(line => if line.len() > 400 { wrap-line(line) } else { line }).flatten()),
  language, fill: rgb("#f5f6f8"), inset: (left: 5pt, right: 3pt, y: 4pt),
  stroke: if is-cell { (left: 1.5pt + rgb("#7f9cc7")) },
)

#let layout-failure(cause, source) = unprintable("invalid content (" + cause + ")") + plain-text(source)

// Formulas: one that is too wide is set in smaller type, and one that is far too wide wraps.

#let fit-formula(formula, width: text-width) = context {
  let natural = measure(formula).width
  let terms = formula.body.at("children", default: (formula.body,))
  if natural <= width { return formula }
  if linebreak() in terms or (formula.block and natural < 1.4 * width) {
    return text(size: text.size * (width / natural), formula)
  }
  let flatten-term(term) = if term.func() == math.lr { flatten-term(term.body) } else {
    if term.has("children") and term.func() == [].func() { term.children.map(flatten-term) } else { term }
  }
  let terms = terms.map(flatten-term).flatten()
  let widest = calc.max(..terms.map(term => measure($display(term)$).width))
  let breakable = terms.map(term => if term == $,$.body { h(0pt) + math.class("binary", term) } else { term })
  set par(justify: false, leading: 1em) if formula.block
  set text(size: text.size * calc.min(1, 0.9 * width / widest))
  if formula.block { align(center, $display(breakable.join())$) } else { $breakable.join()$ }
}

#let limitop(name) = math.op(name, limits: true)
#let separator = math.class("normal", sym.comma)
#let underset(mark, base) = math.attach(math.limits(base), b: mark)
#let overset(mark, base) = math.attach(math.limits(base), t: mark)

#let row-tag(tag) = box(context {
  let dx = page-margin.x + text-width - here().position().x - measure(tag).width
  place(bottom + left, dx: dx, box(width: measure(tag).width, tag))
})

#let equation(formula, centered: true, ..tags) = block(width: 100%, spacing: 0.95em, layout(space => {
  let tags = tags.pos()
  let margin = calc.max(0pt, ..tags.map(tag => measure(tag).width + 8pt))
  let width = calc.min(space.width, text-width)
  let left = calc.clamp((width - margin - measure(formula).width).pt(), 0, margin.pt()) * 1pt
  show math.equation: set block(breakable: false)
  let available = width - left - margin
  grid(
    columns: (left, available, margin), align: horizon + end,
    [], fit-formula(formula, width: available), if centered { tags.at(0, default: none) },
  )
}))

// Figures and tables

#let scaled-image(path, width) = layout(space => {
  let data = read(path, encoding: none)
  let natural = measure(image(data))
  let available = calc.min(space.width, text-width)
  let requested = if width == auto { natural.width }
    else if type(width) == ratio { width * available } else { width }
  image(data, width: calc.min(requested, available, 0.85 * text-height * (natural.width / natural.height)))
})

// The body is set in place if it fits, and otherwise floats to the top of the next page. Both forms have the
// same height, so one layout in which all blocks float tells typeset.py which of them fit.
#let floating-block(body) = counter("floating-block").step() + context {
  let index = counter("floating-block").get().first() - 1
  let (written, printed) = (place[#metadata(index)<written>], place[#metadata(index)<printed>])
  let frame = block.with(width: 100%, spacing: 0.475em)
  if measure(body, width: text-width).height > 0.95 * text-height { frame(written + printed + body) }
  else if fits.at(index, default: false) { frame(inset: (top: 6pt, bottom: 8pt), breakable: false, body) }
  else { frame(written) + place(top, float: true, clearance: 14pt, frame(printed + body)) }
}

#let captioned-figure(body, caption) = floating-block({
  block(width: 100%, below: 4pt, sticky: true, body)
  align(center, block(align(left, text(size: small-size, caption))))
})

#let captioned-table(body) = floating-block({
  set text(size: small-size)
  show par: it => align(center, block(sticky: true, align(left, it)))
  body
})

// Each column gets the width of its widest word, and a share of the rest that grows with its natural width.
// If the widest words alone do not fit, the type shrinks.
#let tabular(column-count, header-rows, cells) = block(above: 7pt, below: 11pt, width: 100%, layout(space => {
  let (size, padding) = (8.5pt, 4pt)
  let available = calc.min(space.width, text-width)
  let style-cell(cell) = if cell.y < header-rows { strong(cell.body) } else { cell.body }
  set par(justify: false, leading: 0.5em)
  set text(hyphenate: false)
  let measure-columns(transform) = {
    let widths = (0pt,) * column-count
    for cell in cells {
      let natural = measure(text(size: size, transform(style-cell(cell)))).width
      let width = (natural + 2 * padding + 0.5pt) / cell.colspan
      for x in range(cell.x, cell.x + cell.colspan) { widths.at(x) = calc.max(widths.at(x), width) }
    }
    widths
  }
  let max-widths = measure-columns(body => body)
  let word-widths = measure-columns(body => { show [ ].func(): linebreak(); body })
  let min-widths = word-widths.zip(max-widths).map(pair => calc.min(..pair, available / 2))
  let scale-factor = calc.min(1, available / min-widths.sum())
  let columns = if max-widths.sum() <= available { max-widths } else {
    // Bisect for the level at which the columns fill the line. The square root favours narrow columns.
    let get-widths(level) = min-widths.zip(max-widths).map(((low, high)) => {
      calc.min(high, calc.max(low, level * calc.sqrt(high.pt())))
    })
    let (low, high) = (0pt, available)
    for _ in range(24) {
      let middle = (low + high) / 2
      if get-widths(middle).sum() > available { high = middle } else { low = middle }
    }
    get-widths(low).map(width => width * scale-factor)
  }
  let create-cell(cell) = table.cell(
    x: cell.x, y: cell.y, colspan: cell.colspan, rowspan: cell.rowspan, align: cell.align + top,
    breakable: measure(text(size: size, cell.body), width: columns.at(cell.x)).height > text-height / 4,
    style-cell(cell),
  )
  let head = cells.filter(cell => cell.y < header-rows)
  let rest = cells.filter(cell => cell.y >= header-rows)
  set text(size: size * scale-factor)
  align(center, table(
    columns: columns, stroke: none, inset: (x: padding * scale-factor, y: 3.2pt),
    table.hline(y: 0, stroke: 0.8pt),
    ..if head != () {
      (table.header(..head.map(create-cell), table.hline(y: header-rows, stroke: 0.4pt)),)
    },
    ..rest.map(create-cell),
    table.hline(y: calc.max(..cells.map(cell => cell.y + cell.rowspan)), stroke: 0.8pt),
  ))
}))
