-- Gives the report's classes their look in PDF and Word. In HTML the style sheet does most of it.

local statuses = { "fail", "warn", "note", "pass", "skipped" }
-- Each class is a function in Typst, and has this style in Word.
local styles = {
  ["answer"] = "Answer", ["actions"] = "Action", ["remedy"] = "Remedy", ["own-note"] = "Block Text",
  ["verdict-fail"] = "Verdict Fail", ["verdict-warn"] = "Verdict Warn", ["verdict-note"] = "Verdict Note",
  ["verdict-pass"] = "Verdict Pass", ["lead"] = "Lead", ["aside-text"] = "Aside", ["references"] = "Bibliography",
  ["plate"] = "Captioned Figure", ["figure-caption"] = "Image Caption", ["table-caption"] = "Table Caption",
  ["data-table"] = "", ["verdicts"] = "",
}
-- About what a phone shows of a table without scrolling.
local LETTERS_ON_A_PHONE = 34

local function first_of(element, classes)
  for _, class in ipairs(classes) do
    if element.classes:includes(class) then return class end
  end
end

local function raw(format, text)
  return pandoc.Blocks({ pandoc.RawBlock(format, text) })
end

local function panel(span)
  local image = span.content[1]
  if FORMAT == "docx" then
    image.src = image.src:gsub("%.svg$", ".png")
    -- LibreOffice pads each picture, which would push the last panel of a row onto the next line.
    image.attributes.width = string.format("%.1f%%", tonumber(image.attributes.width:sub(1, -2)) - 3.9)
  elseif FORMAT == "html" and span.classes:includes("wide") then
    local narrow = image:clone()
    narrow.src, narrow.classes, image.classes = image.src:gsub("%.svg$", "-narrow.svg"), { "narrow" }, { "wide" }
    return pandoc.Span({ image, narrow }, { class = "panel" })
  end
  return pandoc.Span({ image }, { class = "panel" })
end

function Span(span)
  local status = span.classes:includes("status") and first_of(span, statuses)
  if span.classes:includes("panel") then
    return panel(span)
  elseif status and FORMAT == "typst" then
    return pandoc.RawInline("typst", '#status("' .. status .. '")')
  elseif status and FORMAT == "docx" then
    span.attributes["custom-style"] = "Status " .. status:gsub("^%l", string.upper)
    return span
  end
end

local function folded(div)
  local title = div.content:remove(1)
  if #div.content == 0 then return pandoc.Div(title.content, { class = "unfolded" }) end
  local inside = pandoc.Inlines({})
  for k, block in ipairs(title.content) do
    local attributes = { id = k == 1 and block.identifier or "", class = k == 1 and "fold-name" or "fold-line" }
    inside:extend({ pandoc.Span(block.content, attributes), pandoc.Space() })
  end
  local summary = pandoc.Blocks({ pandoc.Plain(inside) })
  return raw("html", "<details><summary>") .. summary .. raw("html", "</summary>") .. div.content .. raw("html", "</details>")
end

-- Text can wrap between words, and numbers cannot.
local function least_widths(tbl)
  local widths = {}
  for r, row in ipairs(tbl.head.rows .. tbl.bodies[1].body) do
    for k, cell in ipairs(row.cells) do
      local pieces = r > 1 and tbl.colspecs[k][1] == "AlignRight" and ".+" or "%S+"
      for piece in pandoc.utils.stringify(cell.contents):gmatch(pieces) do
        widths[k] = math.max(widths[k] or 0, utf8.len(piece))
      end
    end
  end
  return widths
end

local function in_html(div)
  if div.classes:includes("folded") then
    return folded(div)
  elseif div.classes:includes("data-table") then
    -- A wide table scrolls, which the keyboard must be able to do too.
    div.attributes.tabindex = "0"
    local widths, letters = div.content[1].t == "Table" and least_widths(div.content[1]) or {}, 0
    for _, width in pairs(widths) do letters = letters + width + 2 end
    if letters > LETTERS_ON_A_PHONE then div.classes:insert("scrolls") end
    if (widths[1] or 0) > LETTERS_ON_A_PHONE / 2 then div.classes:insert("long-names") end
    return div
  end
end

function Div(div)
  local class = div.classes[1]
  if FORMAT == "html" then
    return in_html(div)
  elseif class == "to-index" then
    return {}
  elseif class == "fold-title" then
    return div.content
  elseif styles[class] and FORMAT == "typst" then
    return raw("typst", "#" .. class .. "[") .. div.content .. raw("typst", "]")
  elseif styles[class] and styles[class] ~= "" and FORMAT == "docx" then
    div.attributes["custom-style"] = styles[class]
    return div
  end
end

function Header(header)
  if header.classes:includes("appendix-start") and FORMAT == "typst" then
    return raw("typst", "#pagebreak(weak: true)") .. { header }
  elseif header.classes:includes("appendix-start") and FORMAT == "docx" then
    return raw("openxml", '<w:p><w:r><w:br w:type="page"/></w:r></w:p>') .. { header }
  end
end

-- Browsers and Typst fit columns to their contents better than the source's dashes can.
function Table(tbl)
  if FORMAT ~= "docx" then
    tbl.colspecs = tbl.colspecs:map(function(spec) return { spec[1] } end)
    return tbl
  end
end

-- Quarto's later filters would visit every cell and picture many times. In a source that nobody has edited they have
-- nothing to do there, so tables and figures are written out at once.
function Pandoc(doc)
  if FORMAT == "html" and doc.meta.unedited then
    doc.blocks = doc.blocks:map(function(block)
      if block.t == "Div" and first_of(block, { "plate", "data-table", "verdicts" }) then
        return pandoc.RawBlock("html", pandoc.write(pandoc.Pandoc({ block }), "html", { wrap_text = "none" }))
      end
      return block
    end)
    return doc
  end
end
