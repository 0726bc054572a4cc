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

function Div(div)
  local class = first_of(div, boxes)
  if class and FORMAT == "typst" then
    local blocks = pandoc.Blocks({ pandoc.RawBlock("typst", "#" .. class .. "[") })
    return blocks .. div.content .. { pandoc.RawBlock("typst", "]") }
  elseif FORMAT == "docx" and (class == "table-caption" or class == "figure-caption") then
    div.attributes["custom-style"] = class == "table-caption" and "Table Caption" or "Image Caption"
    return div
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
