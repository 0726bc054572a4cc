-- Gives the report's classes their look in PDF and Word. In HTML the style sheet does it.

local statuses = { "fail", "warn", "note", "pass", "skipped" }
local boxes = {
  "lead", "aside-text", "remedy", "plate", "figure-caption", "table-caption", "data-table", "verdicts", "references",
  "verdict-fail", "verdict-warn", "verdict-note", "verdict-pass",
}

local function first_of(element, classes)
  for _, class in ipairs(classes) do
    if element.classes:includes(class) then return class end
  end
end

function Span(span)
  local status = span.classes:includes("status") and first_of(span, statuses)
  if status and FORMAT == "typst" then
    return pandoc.RawInline("typst", '#status("' .. status .. '")')
  elseif status and FORMAT == "docx" then
    return pandoc.Strong(span.content)
  end
end

-- At the size of Word's body text, the numbers of a wide table break across lines.
local function small(text)
  local allowed_in_xml = text:gsub("[\0-\31]", ""):gsub("\239\191[\190\191]", "")
  local escaped = allowed_in_xml:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" })
  local run = '<w:r><w:rPr><w:sz w:val="16"/></w:rPr><w:t xml:space="preserve">' .. escaped .. "</w:t></w:r>"
  return pandoc.RawInline("openxml", run)
end

function Div(div)
  local class = first_of(div, boxes)
  if class and FORMAT == "typst" then
    local blocks = pandoc.Blocks({ pandoc.RawBlock("typst", "#" .. class .. "[") })
    return blocks .. div.content .. { pandoc.RawBlock("typst", "]") }
  elseif FORMAT == "docx" and (class == "table-caption" or class == "figure-caption") then
    div.attributes["custom-style"] = class == "table-caption" and "Table Caption" or "Image Caption"
    return div
  elseif FORMAT == "docx" and class == "data-table" then
    return div:walk({ Str = function(word) return small(word.text) end, Space = function() return small(" ") end })
  elseif FORMAT == "html" and class == "data-table" then
    -- A wide table scrolls, which the keyboard must be able to do too.
    div.attributes.tabindex = "0"
    return div
  end
end

-- Browsers and Typst fit columns to their contents better than the source's dashes can.
function Table(tbl)
  if FORMAT ~= "docx" then
    tbl.colspecs = tbl.colspecs:map(function(spec) return { spec[1] } end)
    return tbl
  end
end

-- LibreOffice pads each picture, which would push the last panel of a row onto the next line.
function Image(image)
  local share = tonumber((image.attributes.width or ""):match("^([%d.]+)%%$"))
  if share and FORMAT == "docx" then
    image.attributes.width = string.format("%.1f%%", share - 2.6)
    return image
  end
end

local function with_alt_text(image)
  image.attributes.alt, image.attributes["fig-alt"] = image.attributes["fig-alt"], nil
  return image
end

-- Quarto's later filters would visit every cell and picture many times. In a source that nobody has edited they have
-- nothing to do there, so tables and figures are written out at once.
function Pandoc(doc)
  if FORMAT == "html" and doc.meta.unedited then
    doc.blocks = doc.blocks:map(function(block)
      if block.t == "Div" and first_of(block, { "plate", "data-table", "verdicts" }) then
        local alone = pandoc.Pandoc({ block:walk({ Image = with_alt_text }) })
        return pandoc.RawBlock("html", pandoc.write(alone, "html", { wrap_text = "none" }))
      end
      return block
    end)
    return doc
  end
end
