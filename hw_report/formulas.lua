-- Convert one notebook's TeX formulas to Typst with pandoc, and add the MathJax features that it lacks:
-- macros that persist across cells, \tag, \label and \eqref.

local macros = [[
\def\lvert{|} \def\rvert{|} \def\lVert{\|} \def\rVert{\|} \def\cr{\\} \def\space{\ } \def\cfrac{\dfrac}
\def\hbox{\text} \def\Bbb{\mathbb} \def\LaTeX{\text{LaTeX}} \def\TeX{\text{TeX}} \def\textcolor#1{}
\def\smash{} \def\mathclap{} \def\vphantom#1{} \def\require#1{} \def\hfill{}
\def\tiny{} \def\scriptsize{} \def\small{} \def\normalsize{}
\def\large{} \def\Large{} \def\LARGE{} \def\huge{} \def\Huge{} \def\strut{} \def\mathstrut{}
\def\thinspace{\,} \def\newline{\\} \def\textnormal{\text} \def\hphantom{\phantom} \def\ldotp{.} \def\And{\&}
]]
-- Prefixes of the commands that MathJax supports and pandoc does not.
local MATHJAX_ONLY_PREFIXES = [[
above array atop bbox Bigm bigm Biggm biggm bra Bra buildrel cancelto cases ce class
colorbox dbinom diag displaylines enclose eqalign fbox fcolorbox frak framebox genfrac hdashline hfil hline
href hskip hspace idotsint kern ket Ket llap lower mathinner mathnormal matrix middle mit mkern mskip mspace
neg[mt] newenv pmatrix raise rlap root rule scr set{ Set shove sideset skew style sym tbinom textup thick
unicode varlim vcenter verb xleft xlong xmapsto xright xtwo
]]
local SWITCHES = {
  rm = "\\mathrm", bf = "\\mathbf", it = "\\mathit", cal = "\\mathcal", tt = "\\mathtt", sf = "\\mathsf",
}

-- Constructs that pandoc would convert incorrectly pass through it as markers with the prefix HW.
local FENCES = {
  ["."] = "", ["|"] = "bar.v", ["\\vert"] = "bar.v", ["\\|"] = "bar.v.double", ["\\Vert"] = "bar.v.double",
  ["\1"] = "brace.l", ["\2"] = "brace.r", ["\\lbrace"] = "brace.l", ["\\rbrace"] = "brace.r",
}
local function mark_fence(side, token)
  if side ~= "left" and side ~= "right" then return end
  token = FENCES[token] and "\\text{HWSYMBOL" .. FENCES[token] .. "}" or token
  return side == "left" and "\\HWleft(\\text{HWOPEN}" .. token .. " " or " " .. token .. "\\HWright)"
end
local BEFORE_PANDOC = {
  { "\\.", { ["\\{"] = "\1", ["\\}"] = "\2" } },  -- so that %b{} sees groups only
  { "\\(%a+)%f[%A]%s*([.|()[%]\1\2])", mark_fence },
  { "\\(left)%s*(\\|)", mark_fence }, { "\\(left)%s*(\\%a+)", mark_fence },
  { "\\(right)%s*(\\|)", mark_fence }, { "\\(right)%s*(\\%a+)", mark_fence },
  { "\\HW", "\\" },
  { "\\hspace{[%d. ]*(%a+)}", { pc = "\\quad ", ex = "\\;", mm = "\\;", mu = "\\," } },
  { "\\%a+{equation%*?}", "" },
  { "\\operatorname%s*{", "\\operatorname{HWOP" },
  { "\\operatorname%s*%*%s*{", "\\operatorname{HWLIMITS" },
  { "{,}", "\\text{HWSYMBOLseparator}" },
  { "\\(%a+)set%s*(%b{})", function(side, mark)
    if side == "under" or side == "over" then return "\\binom{\\text{HW" .. side .. "}" .. mark .. "}" end
  end },
  { "\\parallel%f[%A]", "\\text{HWSYMBOLparallel}" },
}
local AFTER_PANDOC = {
  { '%(upright%("HWOPEN"%)', " lr(" },
  { ' upright%(" ', ' upright("' }, { ' "%) ', '") ' },  -- Typst puts its own space around text
  { '"HWOP([^"]*)"', 'op("%1")' },
  { '"HWLIMITS(.-)"', 'limitop("%1")' },
  { 'binom%(upright%("HW(%a+)"%)', "%1set(" },
  { 'upright%("HWSYMBOL(.-)"%)', "%1" },
  { "#h%(%-1em%)", "#h(-0.167em)" },
  { "%%%)%[([{}])%]", "%%)[\\%1]" },
  { "#scale%(x: (%d+)%%, y: %d+%%%)%[(\\?.[^%]]*)%]", "stretch(%2, size: #%1%%)" },
  { " \\|%f[ _^),$]", ' class("normal", \\|)' },
}
-- pandoc's names for symbols that Typst has renamed, and \| as an ordinary symbol, not a relation.
local RENAMED_SYMBOLS = {
  sect = "∩", ["sect.big"] = "⋂", ["sect.sq"] = "⊓", ["sect.double"] = "⋒", ["planck.reduce"] = "ℏ",
  ["times.circle"] = "⊗", ["times.circle.big"] = "⨂", ["dot.circle"] = "⊙", ["dot.circle.big"] = "⨀",
  ["minus.circle"] = "⊖", ["dash.circle"] = "⊝", ["bracket.l.double"] = "⟦", ["bracket.r.double"] = "⟧",
  parallel = 'class("normal", ‖)',
}

local labels, translation_cache = {}, {}
local DEFINITIONS = {
  "\\r?e?newcommand%*?%s*%b{}[^{]*%b{}", "\\r?e?newcommand%*?%s*\\%a+[^{]*%b{}",
  "\\DeclareMathOperator%*?%s*%b{}%s*%b{}", "\\def%s*\\%a+[^{]*%b{}", "\\let%s*\\%a+[%s=]*\\%a+",
}
local TAG = "\\tag(%*?)%s*(%b{})"

local function collect_labels(tex)
  for row in (tex .. "\\\\"):gmatch(tex:find("\\tag.*\\tag") and "(.-)\\\\" or ".+") do
    local label, _, tag = row:match("\\label(%b{})"), row:match(TAG)
    if label and tag then labels[label] = tag:sub(2, -2) end
  end
end

-- Plain TeX that MathJax reads and pandoc does not: {a \over b} and switches such as {\rm x}.
local function convert_plain_tex(group)
  group = group:gsub("%b{}", function(inner) return "{" .. convert_plain_tex(inner:sub(2, -2)) .. "}" end)
  group = group:gsub("^(.-)\\over%f[%A](.*)$", "\\frac{%1}{%2}")
  for switch, command in pairs(SWITCHES) do
    group = group:gsub("\\" .. switch .. "%f[%A](.*)$", command .. "{%1}")
  end
  return group
end

local function apply_rules(text, rules)
  for _, rule in ipairs(rules) do text = text:gsub(rule[1], rule[2]) end
  return text
end

local function translate_tex(tex, display)
  local key, source = #macros .. tostring(display) .. tex, nil
  if translation_cache[key] then return translation_cache[key] end
  local messages = pandoc.log.silence(function()
    local ok, read = pcall(pandoc.read, macros .. "\\[" .. tex .. "\n\\]", "latex")
    if not ok then return end
    tex = convert_plain_tex(apply_rules(read.blocks[1].content[1].text, BEFORE_PANDOC))
      :gsub("[\1\2]", { ["\1"] = "\\{", ["\2"] = "\\}" })
    if tex:gsub("\\begin.*\\end", ""):gsub("%b{}", ""):find("\\\\") then
      tex = "\\begin{gathered}" .. tex .. "\n\\end{gathered}"
    end
    local math = pandoc.Math(display and "DisplayMath" or "InlineMath", tex .. "\n")
    source = pandoc.write(pandoc.Pandoc { pandoc.Plain { math } }, "typst", { wrap_text = "none" })
  end)
  if not source then error("unbalanced braces or a broken macro", 0) end
  if source:sub(1, 1) ~= "$" then
    local message = pandoc.json.decode(pandoc.json.encode(messages[#messages])).message
    local cause = message:match("unexpected [^\n]*") or message
    error(cause:gsub("unexpected control sequence", "unknown or misplaced macro"), 0)
  end
  -- Symbols are renamed only outside strings, which hold the user's text.
  source = source:gsub("%s+$", ""):gsub("\\.", { ['\\"'] = "\1" }) .. '""'
  source = source:gsub('([^"]*)("[^"]*")', function(code, quoted)
    return code:gsub("%a[%a.]*", RENAMED_SYMBOLS) .. quoted
  end)
  translation_cache[key] = apply_rules(source:sub(1, -3):gsub("\1", '\\"'), AFTER_PANDOC)
  return translation_cache[key]
end

-- Return why a formula that pandoc rejects is invalid in JupyterLab too, or nil if it may be valid.
local function diagnose_error(tex)
  for name in MATHJAX_ONLY_PREFIXES:gmatch("%S+") do
    if tex:find("\\" .. name) then return end
  end
  if tex:find("\\end") then tex = tex:gsub("\\begin%b{}", ""):gsub("\\end%b{}", ""):gsub("\\?&", "") end
  local ok, cause = pcall(translate_tex, (tex:gsub("\\\\", " ")))
  if ok then return end
  if cause:find("eof") then return "it ends too early" end
  return (cause:find("macro") or cause:find("'[&#]'")) and cause or nil
end

local function convert_formula(formula)
  local tex = formula.tex:gsub("\\.", { ["\\%"] = "\1" }):gsub("%%[^\n]*", ""):gsub("\1", "\\%%")
  for _, pattern in ipairs(DEFINITIONS) do
    tex = tex:gsub(pattern, function(definition)
      macros = macros .. definition:gsub("^\\newcommand", "\\renewcommand")
        :gsub("^\\DeclareMathOperator(%*?)%s*(%b{})%s*(%b{})", "\\renewcommand%2{\\operatorname%1%3}") .. "\n"
      return ""
    end)
  end
  local tags = {}
  local tag_on_each_row =
    tex:find("\\begin{align%*?}") or tex:find("\\begin{gather%*?}") or tex:find("\\tag.*\\tag")
  local warnings = ""
  local function resolve_label(label)
    if not labels[label] then
      local message = "a reference to %s has no number: no equation has both that \\\\label and a \\\\tag"
      warnings = warnings .. ('#emit-warning("%s");'):format(message:format((label:gsub('[\\"%c]', ""))))
    end
    return labels[label] or "???"
  end
  tex = tex:gsub("\\label%b{}", ""):gsub("\\nonumber", ""):gsub("\\notag", "")
    :gsub("\\eqref(%b{})", function(label) return "\\text{(" .. resolve_label(label) .. ")}" end)
    :gsub("\\ref(%b{})", function(label) return "\\text{" .. resolve_label(label) .. "}" end)
    :gsub(TAG, function(star, tag)
      local text = star == "" and "(" .. tag:sub(2, -2) .. ")" or tag:sub(2, -2)
      tags[#tags + 1] = text
      return tag_on_each_row and "\\text{HWTAG" .. #tags .. "}" or ""
    end)
  if not tex:find("%S") then return formula.display and "#parbreak()" or "" end
  -- An accent such as \^{v} belongs in \text. Elsewhere pandoc would set it beside its letter.
  if tex:gsub("\\\\", ""):gsub("\\text%a*%s*%b{}", ""):find("\\[%^'\"`~=.]") then return end

  local ok, source = pcall(function()
    for n, tag in ipairs(tags) do tags[n] = translate_tex("\\text{" .. tag .. "}") end
    return translate_tex(tex, formula.display)
  end)
  if not ok then return nil, diagnose_error(tex) end
  source = source:gsub('upright%("HWTAG(%d+)"%)', function(n)
    return "#row-tag(" .. tags[tonumber(n)] .. ");"
  end)
  if not formula.display then return warnings .. (#tex > 60 and "#fit-formula(" .. source .. ")" or source) end
  return ("#equation(%s, centered: %s, %s)"):format(source, not tag_on_each_row, table.concat(tags, ", "))
    .. warnings
end

return { collect_labels = collect_labels, convert_formula = convert_formula }
