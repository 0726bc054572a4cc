#let ink = rgb("#222831")
#let muted = rgb("#555c66")
#let rule = rgb("#c9d1da")
#let colours = (
  fail: rgb("#b3261e"), warn: rgb("#a85400"), note: rgb("#1a5f96"), pass: rgb("#1e7145"), skipped: rgb("#666d76"),
)

// Alarms are filled and the others outlined, so they differ in grey too.
#let status(kind) = {
  let alarm = kind in ("fail", "warn")
  box(
    fill: if alarm { colours.at(kind) }, stroke: 0.6pt + colours.at(kind), radius: 2pt, inset: (x: 3pt), outset: (y: 2pt),
    text(size: 7.5pt, weight: "bold", tracking: 0.3pt, fill: if alarm { white } else { colours.at(kind) }, upper(kind)),
  )
}
#let callout-bar(colour, body) = block(
  width: 100%, fill: colour.lighten(93%), stroke: (left: 2.5pt + colour), inset: (x: 9pt, y: 8pt), body,
)
#let verdict-fail = callout-bar.with(colours.fail)
#let verdict-warn = callout-bar.with(colours.warn)
#let verdict-note = callout-bar.with(colours.note)
#let verdict-pass = callout-bar.with(colours.pass)
#let answer(body) = block({ set par(spacing: 0.8em); text(size: 11.3pt, body) })
#let actions(body) = { set list(spacing: 0.65em); callout-bar(colours.skipped, body) }
#let own-note(body) = block(text(fill: muted, style: "italic", body))
// A short block stays on one page; a long one may break.
#let whole-if-short(body) = layout(size => block(breakable: measure(body, width: size.width).height > 6cm, body))
#let remedy(body) = whole-if-short(callout-bar(colours.note, body))
#let lead(body) = block(sticky: true, body)
#let aside-text(body) = block(text(size: 9pt, fill: muted, body))
#let figure-caption(body) = block(above: 0.5em, inset: (bottom: 0.7em), text(size: 9pt, fill: muted, body))
#let table-caption(body) = block(sticky: true, above: 1.4em, below: 0.7em, text(size: 9pt, fill: muted, body))
#let plate(body) = block(breakable: false, width: 100%, above: 0.9em, below: 0.5em, { set par(spacing: 0.3em); body })
#let references(body) = { set par(hanging-indent: 1.2em, spacing: 0.7em); text(size: 9pt, body) }
#let ruled(body) = block(stroke: (top: 0.7pt + ink, bottom: 0.7pt + ink), body)
#let data-table(body) = whole-if-short(ruled(text(size: 8.8pt, number-width: "tabular", body)))
#let verdicts(body) = {
  set table(inset: (x: 4pt, y: 4pt), stroke: (_, y) => if y > 1 { (top: 0.4pt + rule) })
  show table.cell.where(x: 1): it => box(width: 27mm, it)
  ruled(text(size: 9.3pt, body))
}

#set document(title: [$title$])
#set page(footer: context text(size: 8.5pt, fill: muted)[#h(1fr) #counter(page).display("1 of 1", both: true)])
#set text(font: ("Libertinus Serif", "New Computer Modern"), size: 10.3pt, fill: ink, lang: "en")
#set par(leading: 0.58em, spacing: 0.95em)
#set table(inset: (x: 5pt, y: 2.8pt), stroke: none)
#set table.hline(stroke: 0.4pt + ink)
#show table.cell.where(y: 0): strong
#show heading: set block(above: 1.5em, below: 0.8em)
#show heading.where(level: 1): set text(size: 14pt)
#show heading.where(level: 2): set text(size: 11.5pt)
#show raw: set text(size: 7.8pt)
#show raw.where(block: true): whole-if-short
// A long name may break anywhere, so that it cannot run off the page.
#show regex("\\S{30,}"): it => it.text.clusters().chunks(6).map(part => part.join()).join(sym.zws)

#block(below: 1.3em)[
  #text(size: 19pt, weight: "bold")[$title$]
$if(subtitle)$
  #block(above: 0.8em, text(size: 11pt, fill: muted)[$subtitle$])
$endif$
$for(by-author)$
  #block(above: 0.7em)[$it.name.literal$]
$endfor$
]
