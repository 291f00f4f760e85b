package syntax

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
)

func nest(open, middle, end string, n int) string {
	return strings.Repeat(open, n) + middle + strings.Repeat(end, n)
}

func wantSummary(t *testing.T, diags hcl.Diagnostics, want string) {
	t.Helper()
	got := ""
	if len(diags) > 0 {
		got = diags[0].Summary
	}
	if got != want {
		t.Errorf("got %q, want %q: %v", got, want, diags)
	}
}

func TestNativeLimits(t *testing.T) {
	const deep, long = "Nesting too deep", "Expression too long"
	const over = maxOperators + 1
	for name, tt := range map[string]struct{ src, want string }{
		"at the limit":         {"a = " + nest("[", "", "]", MaxDepth), ""},
		"past the limit":       {"a = " + nest("[", "", "]", MaxDepth+1), deep},
		"a whole file":         {"a = " + strings.Repeat("(", MaxFileSize-4), deep},
		"blocks":               {nest("a {\n", "", "}\n", 300), deep},
		"strings":              {"a = " + nest(`"${`, "1", `}"`, 200), deep},
		"directives":           {`a = "` + nest("%{if true}", "", "%{endif}", 300) + `"`, deep},
		"flat directives":      {`a = "` + strings.Repeat("%{if true}x%{endif}", 300) + `"`, ""},
		"wrong closers":        {"a = " + strings.Repeat("(]", 300), deep},
		"brackets in text":     {`a = "` + strings.Repeat("[", 300) + `" # ` + strings.Repeat("(", 300), ""},
		"a long comment":       {"/*" + strings.Repeat("(", previewSize) + "*/", ""},
		"negations":            {"a = " + strings.Repeat("!", over) + "true", long},
		"sums":                 {"a = 1" + strings.Repeat("+1", over), long},
		"sums over lines":      {"a = (1" + strings.Repeat("+\n1", over) + ")", long},
		"sums in a for":        {"a = {\nfor k in [] : k => 1" + strings.Repeat("+\n1", over) + "}", long},
		"conditionals":         {"a = " + strings.Repeat("true ? 1 : ", over) + "1", long},
		"indexes":              {"a = b" + strings.Repeat("[c]", over), long},
		"nested chains":        {"a = " + nest(strings.Repeat("-", 100)+"(", "1", ")", 30), long},
		"many short sums":      {"a = [" + strings.Repeat("1+1,", over) + "]\nb = {\n" + strings.Repeat("k: 1+1\n", over) + "}", ""},
		"skipped braces":       {strings.Repeat("a{\nb}\n", 300), deep},
		"flat blocks":          {strings.Repeat("a \"b\" {\r\n c { d = {\n e = 1 } }\n f = <<E\nE\n /**/ }\n", 300), ""},
		"unclosed comments":    {strings.Repeat("/* ", 10_000), "Unclosed comment"},
		"in an interpolation":  {`a = "${1 /* }"`, "Unclosed comment"},
		"globs":                {strings.Repeat("# /*\n", 1000) + `a = "b/*" # /*`, ""},
		"a comment at the end": {"a = 1 /**/", ""},
		"escapes":              {`a = "` + strings.Repeat("$${", 30_000) + `"`, "String too long"},
		"a long heredoc":       {"a = <<E\n" + strings.Repeat("x\n", 30_000) + "E\n", "String too long"},
		"a real heredoc":       {"a = <<E\n" + strings.Repeat("echo $HOME $${USER} ${b}\n", 1000) + "E\n", ""},
		"digits":               {"a = " + strings.Repeat("9", values.MaxDigits+1), "Number out of range"},
		"exponent":             {"a = 1e999999999", "Number out of range"},
		"the largest number":   {"a = [1e20000, 1e-20000, " + strings.Repeat("9", 9995) + "e9999]", ""},
		"just beyond it":       {"a = 1e20001", "Number out of range"},
		"carriage returns":     {"# comment\ra = 1\r", "Unsupported line endings"},
		"CRLF":                 {"# comment\r\na = 1\r\n", ""},
		"overlong UTF-8":       {"a = \"\xf0\x88\x98\x80\"\n", "Invalid character encoding"},
		"surrogate in heredoc": {"a = <<E\n\xed\xa0\x80\nE\n", "Invalid character encoding"},
		"Latin-1 in comment":   {"# caf\xe9\na = 1\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, diags := ParseNative([]byte(tt.src), "f.tf")
			wantSummary(t, diags, tt.want)
		})
	}
}

func TestTokenLimit(t *testing.T) {
	for src, want := range map[string]string{"[1]": "", "[1,]": "File too large"} {
		g := parseCost{tokens: maxTokens - 3}
		wantSummary(t, g.check(hclsyntax.LexExpression, []byte(src), "f", hcl.InitialPos, false), want)
	}
}

func TestBraceLimit(t *testing.T) {
	for src, want := range map[string]string{"{}{}": "", "{}{}{}": "Too many blocks"} {
		g := parseCost{braces: maxBraces - 2}
		wantSummary(t, g.check(hclsyntax.LexConfig, []byte(src), "f", hcl.InitialPos, true), want)
	}
}

func TestJSONLimits(t *testing.T) {
	template := `{"a": "\u0024{` + nest("(", "1", ")", 300) + `}"}`
	for name, tt := range map[string]struct {
		src       string
		templates bool
		want      string
	}{
		"at the limit":           {nest("[", "", "]", MaxDepth), true, ""},
		"past the limit":         {strings.Repeat("[", MaxFileSize), true, "Nesting too deep"},
		"skipped braces":         {strings.Repeat(`{"a":},"a":`, 1000), true, "Invalid JSON"},
		"in a template":          {template, true, "Nesting too deep"},
		"lines in strings":       {"[" + strings.Repeat(`"${1}`+strings.Repeat(`\n`, 10_000)+`",`, 100) + "1]", true, "String too long"},
		"lines in plain strings": {"[" + strings.Repeat(`"`+strings.Repeat(`\n`, 10_000)+`",`, 100) + "1]", true, ""},
		"in plain text":          {template, false, ""},
		"exponent":               {`{"a": 1E+999999999}`, false, "Number out of range"},
		"Latin-1":                {"{\"a\": \"caf\xe9\"}", false, "Invalid character encoding"},
		"empty":                  {"", false, "Invalid JSON"},
		"two root values":        {"{} {}", false, "Invalid JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			_, diags := ParseJSON([]byte(tt.src), "f.json", tt.templates)
			wantSummary(t, diags, tt.want)
		})
	}
}

func TestJSONErrorHasLineButNoText(t *testing.T) {
	_, diags := ParseJSON([]byte("{\n\n  \"a\": hunter2\n}"), "f.json", false)
	if len(diags) != 1 || diags[0].Subject.Start.Line != 3 || strings.Contains(diags.Error(), "hunter2") {
		t.Errorf("got %v", diags)
	}
}

func TestJSONSlipsAreNamed(t *testing.T) {
	for src, want := range map[string]string{"{\"a\": 1,\n}": "comma after the last item", "// note\n{}": "comments"} {
		if _, diags := ParseJSON([]byte(src), "f.json", false); !strings.Contains(diags.Error(), want) {
			t.Errorf("%s gives %v", src, diags)
		}
	}
}

func TestRead(t *testing.T) {
	for name, tt := range map[string]struct{ content, want string }{
		"byte-order mark":  {"\ufeffa", ""},
		"UTF-16LE":         {"\xff\xfea\x00", "UTF-16 (little-endian)"},
		"UTF-16BE":         {"\xfe\xff\x00a", "UTF-16 (big-endian)"},
		"unmarked UTF-16":  {"a\x00b\x00", "UTF-16 (little-endian)"},
		"UTF-32":           {"\xff\xfe\x00\x00a\x00\x00\x00", "UTF-32"},
		"one byte too big": {strings.Repeat(" ", MaxFileSize+1), "limit of 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "f")
			if err := os.WriteFile(path, []byte(tt.content), 0o600); err != nil {
				t.Fatal(err)
			}
			src, diags := Read(path)
			if tt.want == "" && string(src) != "a" || tt.want != "" && !strings.Contains(diags.Error(), tt.want) {
				t.Errorf("got %.20q and %v, want %q", src, diags, tt.want)
			}
		})
	}
}

func TestBudget(t *testing.T) {
	ctx := &hcl.EvalContext{Variables: map[string]cty.Value{"text": cty.StringVal(strings.Repeat("x", 1<<10))}}
	for src, want := range map[string]string{
		nest("[for x in [1, 2, 3] : ", "x", "]", 2):                  "",
		nest("[for x in [1, 2, 3] : ", "x", "]", 100):                "Expression too costly",
		`"` + nest("%{for x in [1, 2]}", "x", "%{endfor}", 50) + `"`: "Expression too costly",
		`[for x in [` + strings.Repeat("1,", 65) + `] : text]`:       "Expression too costly",
	} {
		expr, diags := ParseExpression([]byte(src), "f")
		wantSummary(t, diags, "")
		expr.(*bounded).budget = Budget{MaxSteps: 1000, MaxText: 64 << 10}
		for range 60 { // each has a budget of its own
			_, diags = expr.Value(ctx)
			wantSummary(t, diags, want)
		}
	}

	expr, _ := ParseExpression([]byte(`[{for k, v in a : b => c if k}, "${d}-"]`), "f")
	if items, _ := hcl.ExprList(expr); len(expr.Variables()) != 4 || len(items) != 2 {
		t.Errorf("a budget hides references or items: %v, %v", expr.Variables(), items)
	}
}
