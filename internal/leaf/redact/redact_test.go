package redact

import (
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func TestScrub(t *testing.T) {
	text := cty.StringVal
	var s Secrets
	s.Add(cty.TupleVal([]cty.Value{
		text(`pa"ss/w<rd`), text("abcdefgh"), text("efghijkl"), text("1234"), text("???>>>"), text("no"), text("configured"),
		text("first line\nsecond line\n"), cty.NumberIntVal(98765432), cty.NullVal(cty.String), cty.DynamicVal,
	}).Mark("secret"), cty.TupleVal([]cty.Value{text("configured"), text("abcdefgh").Mark("secret")}))
	s.Add(cty.ObjectVal(map[string]cty.Value{"a": text("unmarked"), "b": text("the marked one").Mark("secret")}), cty.NilVal)

	for in, want := range map[string]string{
		`is pa"ss/w<rd.`:              "is *.",
		`Go "pa\"ss/w<rd"`:            `Go "*"`,
		`JSON "pa\"ss/w\u003crd"`:     `JSON "*"`,
		"?q=pa%22ss%2Fw%3Crd&":        "?q=*&",
		"Basic YWJjZGVmZ2g=":          "Basic *=",
		"token Pz8_Pj4-":              "token *",
		"overlap xabcdefghijklx":      "overlap x*x",
		"pin 1234, port 51234":        "pin *, port 51234",
		"  first line\n  second line": "  *\n  *",
		"number 98765432":             "number *",
		"unmarked, the marked one":    "unmarked, *",
		"no, not configured":          "no, not configured",
		"":                            "",
	} {
		if got := strings.ReplaceAll(s.Scrub(in), Placeholder, "*"); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", in, got, want)
		}
	}

	s.Add(text("added later").Mark("secret"), cty.NilVal)
	if got := s.Scrub("added later"); got != Placeholder {
		t.Errorf("a later secret gives %q", got)
	}
}

func TestQuoted(t *testing.T) {
	got := Quoted(`element "a\"b\\": attribute "c" is required`)
	if want := `element "...": attribute "..." is required`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
