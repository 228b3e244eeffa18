-- Convert the blocks of one notebook (JSON on stdin) to Typst (one line of JSON each). Run by `pandoc lua`.
-- Markdown is converted through HTML, as in JupyterLab, so that embedded HTML is rendered.
-- The user's text reaches Typst only in string literals. The Typst functions are defined in template.typ.

os.setlocale("C")  -- in the locales of Windows, %a and %s would cut UTF-8 characters apart

local MARKDOWN = "commonmark+pipe_tables+strikeout+task_lists+autolink_bare_uris"
local PLACEHOLDER = "\u{E000}(%d+)\u{E001}"
local tex = dofile("formulas.lua")
local EMBEDDED_TAGS = { "iframe", "video", "audio", "embed", "object", "canvas" }
-- pandoc would lose the text in or around these tags, or fail if they are not closed.
local DROPPED_TAGS = { main = "", head = "", textarea = "", abbr = "", dfn = "", kbd = "", mark = "", q = "" }
local block, result
local image_count = 0

local function quote_string(text)
  local function escape(character) return ("\\u{%x}"):format(character:byte()) end
  return '"' .. text:gsub('[\\"\0-\31]', escape) .. '"'
end

local function raw_inline(...) return pandoc.RawInline("typst", string.format(...)) end
local function raw_block(...) return pandoc.RawBlock("typst", string.format(...)) end

local function format_unprintable(...) return ("#unprintable(%s)"):format(quote_string(string.format(...))) end

local function write_typst(blocks)
  -- The writer takes 2 ms a call, which most table cells and links do not need.
  local inlines, parts = #blocks == 1 and blocks[1].t == "Plain" and blocks[1].content, {}
  for _, element in ipairs(inlines or {}) do
    parts[#parts + 1] = element.t == "RawInline" and element.text or element.t == "Space" and " " or nil
  end
  if inlines and #parts == #inlines then return table.concat(parts) end
  return (pandoc.write(pandoc.Pandoc(blocks), "typst", { wrap_text = "none" }):gsub("%s+$", ""))
end

local function restore_formulas(text)
  return (text:gsub(PLACEHOLDER, function(n) return (block.formulas[tonumber(n)] or {}).source end))
end

local function convert_word(text)
  if #text > 2000 then return raw_inline("#plain-text(%s)", quote_string(text)) end
  return raw_inline((#text >= 45 or text:find("%p%p")) and "#verbatim(%s)" or "#%s", quote_string(text))
end

local function convert_formula(formula)
  local source, cause = tex.convert_formula(formula)
  local excerpt = formula.source:gsub("%s+", " ")
  if source then return raw_inline("%s", source) end
  if block.kind == "html" then return convert_word(formula.source) end  -- data may contain a $
  if not cause then return raw_inline("%s", format_unprintable("TeX that pandoc cannot set, %s", excerpt)) end
  result.error = result.error
    or ("cannot set the formula %s: %s. Correct it, or write \\$ for a dollar sign."):format(excerpt, cause)
  return convert_word(excerpt)
end

local function convert_string(str)
  local parts, from = pandoc.Inlines {}, 1
  for start, n, after in str.text:gmatch("()" .. PLACEHOLDER .. "()") do
    if start > from then parts:insert(convert_word(str.text:sub(from, start - 1))) end
    parts:insert(block.formulas[tonumber(n)] and convert_formula(block.formulas[tonumber(n)]) or convert_word(n))
    from = after
  end
  if from <= #str.text then parts:insert(convert_word(str.text:sub(from))) end
  return parts
end

local function format_image(source, width)
  local tag = source:match("^embedded:(.*)")
  if tag then return format_unprintable("the element <%s>, which needs a browser", tag) end
  if source == "rtl:" then return format_unprintable('the direction of this text. Put it in <div dir="rtl">') end
  if source:match("^%a*:?//") then
    return format_unprintable("the web image %s. Save it beside the notebook, and link that file", source)
  end
  image_count = image_count + 1
  result.images[tostring(image_count)] = source
  local number, unit = tostring(width):match("^(%d+%.?%d*)(.*)$")
  local size = unit == "%" and number .. "%"
    or (unit == "" or unit == "px") and number * 0.75 .. "pt" or "auto"
  return ('#scaled-image("%s/%d", %s)'):format(arg[1], image_count, size)
end

local function format_listing(text, language, is_cell)
  text = text:gsub("^\n+", ""):gsub("%s+$", "")
  return ("#listing(%s, %s, %s)"):format(quote_string(text), quote_string(language or "txt"), is_cell)
end

local function convert_table(tbl)
  local rows = pandoc.List(tbl.head.rows):clone()
  for _, body in ipairs(tbl.bodies) do rows:extend(body.head):extend(body.body) end
  rows:extend(tbl.foot.rows)
  local cells, next_free_row = {}, {}
  for y, row in ipairs(rows) do
    local x = 1
    for _, cell in ipairs(row.cells) do
      while (next_free_row[x] or 0) > y do x = x + 1 end
      local align = cell.alignment ~= "AlignDefault" and cell.alignment or (tbl.colspecs[x] or {})[1]
      cells[#cells + 1] = ("(x: %d, y: %d, colspan: %d, rowspan: %d, align: %s, body: [%s]),"):format(
        x - 1, y - 1, cell.col_span, cell.row_span,
        ({ AlignRight = "right", AlignCenter = "center" })[align] or "left", write_typst(cell.contents))
      for _ = 1, cell.col_span do next_free_row[x], x = y + cell.row_span, x + 1 end
    end
  end
  if #cells == 0 then return tbl.caption.long end
  local call = raw_block("#tabular(%d, %d, (%s))", #next_free_row, #tbl.head.rows, table.concat(cells))
  return tbl.caption.long .. { call }
end

-- Prefix an anchor with the notebook's index, so that two notebooks may use the same name.
local function qualify_anchor(name) return quote_string(arg[1] .. "#" .. name) end
local function format_anchor(name)
  return name and name ~= "" and ("#anchor(%s);"):format(qualify_anchor(name)) or ""
end

local function starts_with(element, call) return element.t == "RawInline" and element.text:find(call) == 1 end

-- Keep the text before an equation on its page, and split a very long paragraph: Typst's layout time is
-- quadratic in a paragraph's length.
local function convert_paragraph(element)
  local output, run = pandoc.Inlines {}, pandoc.Inlines {}
  for _, each in ipairs(element.content) do
    if starts_with(each, "#equation") and run:find_if(function(it) return starts_with(it, '#"') end) then
      run:insert(1, raw_inline("#block(width: 100%%, sticky: true)["))
      run:insert(raw_inline("]"))
    end
    run:insert(each)
    if #run > 3000 then run:insert(raw_inline("#parbreak()")) end
    if #run > 3000 or starts_with(each, "#equation") then output, run = output:extend(run), pandoc.Inlines {} end
  end
  element.content = output:extend(run)
  return element
end

local filter = {
  Str = convert_string,
  Span = function(span) return { raw_inline("%s", format_anchor(span.identifier)) } .. span.content end,
  Div = function(div)
    local direction = ({ rtl = "rtl", ltr = "ltr" })[div.attributes.dir]
    if direction then
      div.content:insert(1, raw_block("#[#set text(dir: %s)", direction))
      div.content:insert(raw_block("]"))
    end
    return { raw_block("%s", format_anchor(div.identifier)) } .. div.content
  end,
  Code = function(code)
    return raw_inline("#verbatim(%s, style: raw)", quote_string(restore_formulas(code.text)))
  end,
  Image = function(image)
    return raw_inline("#box[%s]", format_image(restore_formulas(image.src), image.attributes.width))
  end,
  Link = function(link)
    local target, text = restore_formulas(link.target), write_typst { pandoc.Plain(link.content) }
    local anchor = target:match("^#(.*)")
    if #link.content <= 3 and anchor then text = "#box[" .. text .. "]" end  -- as in Figure 9.4
    if anchor then return raw_inline("#internal-link(%s)[%s]", qualify_anchor(anchor), text) end
    if not (target:match("^https?://.") or target:match("^mailto:")) then return link.content end
    return raw_inline("#link(%s)[%s]", quote_string(target), text)
  end,
  Header = function(header)
    local text = write_typst { pandoc.Plain(header.content) }
    if header.level == 1 then result.headings:insert(text) end
    return raw_block("#heading(level: %d)[%s]%s", header.level, text, format_anchor(header.identifier))
  end,
  CodeBlock = function(code)
    local warning = code.classes[1] == "mermaid" and format_unprintable("the Mermaid diagram of this code") or ""
    return raw_block("%s%s", warning, format_listing(restore_formulas(code.text), code.classes[1], false))
  end,
  Figure = function(figure) return figure.content .. figure.caption.long end,
  HorizontalRule = function() return raw_block("#line(length: 100%%, stroke: 0.4pt)") end,
  Table = convert_table,
}

local function convert_html(html)
  html = html:gsub("<!%-%-.-%-%->", ""):gsub("</?%a+", string.lower)
  if block.kind == "html" and html:find("<script") and not html:find("<table") then
    return format_unprintable("an output that JavaScript draws. Show a picture of it too")
  end
  if block.kind == "html" then html = html:gsub("<button.-</button>", "") end  -- Colab's, beside each table
  for _, tag in ipairs(EMBEDDED_TAGS) do
    local mark = '<img src="embedded:' .. tag .. '">'
    html = html:gsub("<" .. tag .. "[%s>].-</" .. tag .. ">", mark):gsub("<" .. tag .. "%s.->", mark)
  end
  html = html:gsub("<(%w+)[^<>]*%sdir=.?rtl[^<>]*>", function(tag)  -- pandoc keeps the direction of a div alone
    return tag ~= "div" and ('<%s><img src="rtl:">'):format(tag)
  end)
  html = html:gsub("</?(%a+)[^<>]*>", DROPPED_TAGS)
    :gsub("(</p>%s*<p>)(<a id=[^>]*></a>)%s*\u{E000}", "%2%1\u{E000}")
    :gsub("</p>%s*<p>(" .. PLACEHOLDER .. ")", function(mark, n)  -- an equation continues the paragraph above
      return (block.formulas[tonumber(n)] or {}).display and " " .. mark
    end)
  local blocks = pandoc.read(html, "html-auto_identifiers").blocks:walk(filter)
  return write_typst(blocks:walk { Para = convert_paragraph, Plain = convert_paragraph })
end

local converters = {
  code = function() return format_listing(block.text, "python", true) end,
  plain = function() return ("#plain-text(%s)"):format(quote_string((block.text:gsub("%s+$", "")))) end,
  unprintable = function() return format_unprintable("%s", block.text) end,
  stale = function() return ("#stale-notice(%s)"):format(quote_string(block.text)) end,
  warning = function() return ("#emit-warning(%s)"):format(quote_string(block.text)) end,
  image = function() return ("#align(center)[%s]"):format(format_image("", block.width)) end,
  html = function() return convert_html(block.text) end,
  markdown = function()
    local document = pandoc.read(block.text .. "\n", MARKDOWN):walk {  -- a last table row needs its \n
      CodeBlock = function(code)  -- pandoc would highlight it, and lose its language
        local text = code.text:gsub("&", "&amp;"):gsub("<", "&lt;")
        local language = (code.classes[1] or ""):match("[%w+#-]*")
        return pandoc.RawBlock("html", ('<pre class="%s"><code>%s</code></pre>'):format(language, text))
      end,
    }
    return convert_html(pandoc.write(document, "html", { wrap_text = "none" }))
  end,
}

local blocks = pandoc.json.decode(io.read("a"), false)
for _, each in ipairs(blocks) do
  for _, formula in ipairs(each.formulas) do tex.collect_labels(formula.tex) end
end
for _, each in ipairs(blocks) do
  block, result = each, { images = {}, headings = pandoc.List {} }
  local ok, value = pcall(converters[block.kind])
  result.typst = ok and value or ("#layout-failure(%s, %s)")
    :format(quote_string(tostring(value):match("[^\n]*")), quote_string(restore_formulas(block.text)))
  print(pandoc.json.encode(result))
end
