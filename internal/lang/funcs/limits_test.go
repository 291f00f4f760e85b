package funcs

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/lang/values"
)

func smallLimits() limits {
	return limits{
		Limits: values.Limits{Elements: 50_000, Text: 2 << 20}, source: 1 << 20, dirEntries: 500, templates: 100,
		templateWork: syntax.Budget{MaxSteps: 5000, MaxText: 4 << 20},
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	dir, l := fixture(t), smallLimits()
	writeFiles(t, dir, map[string]string{
		"huge":        "",
		"count.tftpl": `${n}%{ if n > 0 }${templatefile("count.tftpl", { n = n - 1 })}%{ endif }`,
	})
	must(t, os.Truncate(filepath.Join(dir, "huge"), int64(l.Text)+1))

	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, err := w.Write(make([]byte, 1<<20))
	must(t, err)
	must(t, w.Close())
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	rep := strings.Repeat
	ctx := &hcl.EvalContext{Functions: newTable(newFolder(dir, l)), Variables: map[string]cty.Value{}}
	for name, text := range map[string]string{
		"brackets":   rep("[", 10_000),
		"dashes":     rep("- ", 10_000),
		"disguised":  rep(`["]",`, maxYAMLBrackets+1),
		"deepish":    rep("[", 300) + rep("]", 300),
		"aliases":    aliases,
		"merges":     rep("<<: {}\n", 4000),
		"commas":     rep(",", l.Elements+1),
		"long":       rep("x", l.source+1),
		"wide":       rep("x", 10_000),
		"verbs":      rep("%[1]s", 10_000),
		"groups":     rep("$0", 10_000),
		"gzipped":    base64.StdEncoding.EncodeToString(bytes.Repeat(member.Bytes(), 1000)),
		"parens":     "${" + rep("(", 10_000),
		"negations":  "${" + rep("!", 10_000) + "true}",
		"directives": rep("%{ if true }", 1000),
		"loops":      rep("%{ for i in list }", 4) + "x" + rep("%{ endfor }", 4),
		"calls":      `${[for i in range(11) : [for j in range(10) : try(templatestring("", {}), "")]]}`,
		"copies":     "%{ for i in list }${text}%{ endfor }",
	} {
		ctx.Variables[name] = cty.StringVal(text)
	}

	const deep, many, large = "more than 256 levels", "more than 50000 elements", "more than 2 MiB"
	for _, c := range []struct{ src, want string }{
		{`jsondecode(brackets)`, deep},
		{`jsondecode("[${commas}")`, many},
		{`jsondecode("1e99999999")`, "a number beyond"},
		{`yamldecode(brackets)`, deep},
		{`yamldecode(dashes)`, deep},
		{`yamldecode(deepish)`, deep},
		{`yamldecode(disguised)`, "opening brackets"},
		{`yamldecode(aliases)`, many},
		{`yamldecode(merges)`, "merges"},
		{`yamldecode(long)`, "limit of 1 MiB"},
		{`csvdecode(commas)`, many},
		{`base64gunzip(gzipped)`, large},
		{`file("huge")`, large},
		{`range(1e12)`, "1024"},
		{`setproduct(range(1000), range(1000), range(1000), range(1000))`, many},
		{`split("", commas)`, many},
		{`regexall("()()()()()()()()()()()()()()()()()()()", brackets)`, many},
		{`format("%999999999999s", "")`, large},
		{`format("%.999999999999f", 1)`, large},
		{`format(verbs, wide)`, large},
		{`format("%s%d", "", "1e30000")`, "a number beyond"},
		{`formatlist("%[1]s %.2[1]f", ["1", "1e-30000"])`, "a number beyond"},
		{`formatlist("%s%s", range(1000), long)`, large},
		{`indent(1e12, "a\nb")`, large},
		{`join(long, range(1000))`, large},
		{`replace(wide, "x", wide)`, large},
		{`replace(wide, "/x/", wide)`, large},
		{`replace(wide, "/x+/", groups)`, large},
		{`concat([for i in range(10) : long])`, large},
		{`ceil(1e99999999)`, "a number beyond"},
		{`bcrypt("a", 31)`, "limit of 16"},
		{`templatestring(long, {})`, "limit of 1 MiB"},
		{`templatestring(parens, {})`, "256 levels"},
		{`templatestring(directives, {})`, "256 levels"},
		{`templatestring(negations, {})`, "operators"},
		{`templatestring(loops, { list = range(1000) })`, "steps"},
		{`templatestring(copies, { list = range(1000), text = long })`, "limit of 4 MiB"},
		{`templatefile("self.tftpl", {})`, "limit of 32 levels"},
		{`templatestring(calls, {})`, "limit of 100 times"},
	} {
		forms := []string{"%s", `try(can(%s), "caught")`}
		if strings.HasPrefix(c.src, "range") { // the limit is Terraform's own
			forms = forms[:1]
		}
		for _, form := range forms {
			src := fmt.Sprintf(form, c.src)
			if got := failure(t, ctx, src); !strings.Contains(got, c.want) || len(got) > 300 {
				t.Errorf("%s: %.400s\nwant a short error with %q", src, got, c.want)
			}
		}
	}

	// Large but real input passes.
	for _, src := range []string{
		`length(jsondecode(jsonencode([brackets]))) == 1`,
		`length(setproduct(range(100), range(100))) == 10000`,
		`length(formatlist("%s", [for i in range(100) : wide])) == 100`,
		`length(filesha256("huge")) == 64`,
		`length(templatestring(copies, { list = range(1000), text = "x" })) == 1000`,
		`format("%s%d", "1e30000", "1") == "1e300001"`,
		`abs(1e9999) > 1 && abs(-1e20000) > 1`,
		`templatefile("count.tftpl", { n = 3 }) == "3210"`,
	} {
		if evaluate(t, ctx, src).False() {
			t.Errorf("%s is false", src)
		}
	}
}
