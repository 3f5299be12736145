#let report = json(bytes(sys.inputs.report))
#let (ink, grey, rule, shade) = (rgb("#1b2430"), rgb("#566170"), rgb("#d9dee5"), rgb("#eef1f5"))
#let tones = ("": ink, quiet: grey, good: rgb("#1a6b33"), warn: rgb("#805300"), bad: rgb("#b3261e"))

#set document(title: report.title)
#set text(font: "Libertinus Serif", size: 10pt, fill: ink, lang: report.language, ligatures: false, hyphenate: false)
#set par(leading: 0.5em)
#set page(paper: "a4", margin: (x: 18mm, y: 20mm), footer: context {
  set text(8pt, grey)
  "Lineagewatch · " + report.footer + h(1fr) + counter(page).display("1 / 1", both: true)
})
#set table(stroke: (x: none, y: 0.4pt + rule), inset: (x: 4pt, y: 3.5pt))
#show heading.where(level: 1): set block(above: 1.6em, below: 0.7em)
#show heading.where(level: 2): it => block(
  width: 100%, fill: shade, inset: 4pt, below: 0pt, sticky: true, text(10.5pt, it.body),
)

// A long name has no spaces, and would run over its cell. Empty boxes let it break and add nothing to copied text.
#let wrapping(value) = if value.contains(regex("\S{20}")) {
  value.matches(regex("\S{0,15}?[._/\s]|\S{1,16}")).map(piece => [#piece.text]).join(box())
} else { value }

#let cell(values) = values.map(one => {
  text(tones.at(one.tone), wrapping(one.text))
  if one.origin != "" { " " + text(8pt, grey, style: "italic", one.origin) }
}).join(linebreak())

// A row or a card stays on one page, unless it may be too long for any.
#let lines(cells, width) = cells.flatten().map(one => 1 + calc.quo(one.text.len(), width)).sum(default: 0)

#text(19pt, weight: "bold", wrapping(report.title))
#block(above: 0.9em, text(11pt, grey, wrapping(report.subtitle)))

#for part in report.parts {
  if part.kind == "heading" {
    heading(level: 1, part.text)
  } else if part.kind == "note" {
    let colour = tones.at(part.tone)
    if part.tone in ("", "quiet") { block(text(colour, wrapping(part.text))) } else {
      block(stroke: (left: 2.5pt + colour), inset: (x: 7pt, y: 4pt), text(colour, weight: "bold", wrapping(part.text)))
    }
  } else if part.kind == "picture" {
    layout(room => {
      let picture = image(bytes(part.svg), format: "svg", alt: part.text, width: calc.min(room.width, part.width * 0.7pt))
      let tallest = room.height - 25mm
      block(sticky: true, if measure(picture).height <= tallest { picture } else {
        image(bytes(part.svg), format: "svg", alt: part.text, height: tallest)
      })
      text(9pt, grey, part.text)
    })
  } else if part.kind == "outline" {
    set text(8.5pt)
    v(4pt)
    for (depth, values) in part.rows { block(spacing: 4pt, inset: (left: depth * 9pt), cell(values)) }
  } else if part.kind == "signature" {
    block(breakable: false, {
      for sentence in part.statement { block(wrapping(sentence)) }
      v(14mm)
      grid(
        columns: part.labels.map(_ => 1fr), gutter: 8mm, stroke: (top: 0.5pt + ink), inset: (top: 4pt),
        ..part.labels.map(label => text(9pt, grey, label)),
      )
    })
  } else if part.kind == "facts" {
    block(above: 1.2em, breakable: part.text == "" or lines(part.rows.map(array.last), 50) > 36, {
      if part.text != "" { heading(level: 2, wrapping(part.text)) }
      table(columns: (33%, 67%), ..part.rows.map(((label, values)) => (text(grey, label), cell(values))).flatten())
    })
  } else {
    set text(9pt)
    table(
      columns: part.widths.map(width => width * 1fr),
      table.header(..part.columns.map(column => table.cell(fill: shade, strong(column)))),
      ..part.rows.map(row => {
        let breakable = lines(row, 15) > 50
        row.map(values => table.cell(breakable: breakable, cell(values)))
      }).flatten(),
    )
  }
}
