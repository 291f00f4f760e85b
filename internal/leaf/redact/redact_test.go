package redact

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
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

func TestScrubFindsUsualEncodings(t *testing.T) {
	const password = "it's a s3cret+word!"
	long := strings.Repeat("0123456789abcdefghij", 6)
	var s Secrets
	s.AddText(password, long, `pa$$"word`, `{"user": "app", "nested": {"key": "inside-a-document"}, "none": null}`)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for in, want := range map[string]string{
		`+ login 'it'\''s a s3cret+word!'`:              "+ login '*'",
		`PW='it'"'"'s a s3cret+word!'`:                  "PW='*'",
		`declare -x PW="pa\$\$\"word"`:                  `declare -x PW="*"`,
		"pg://u:it%27s%20a%20s3cret+word%21@":           "pg://u:*@",
		"it%27s%20a%20s3cret%2Bword%21":                 "*",
		hex.EncodeToString([]byte(password)):            "*",
		encode("abc:" + password):                       "YWJjOm*E=",
		encode("abcd:" + password):                      "YWJjZDp*",
		encode(password + "\n"):                         "*o=",
		encode(long)[:76] + "\n" + encode(long)[76:152]: "*\n*",
		"app has inside-a-document":                     "app has *",
	} {
		if got := strings.ReplaceAll(s.Scrub(in), Placeholder, "*"); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestScopeIsForgotten(t *testing.T) {
	var s Secrets
	s.AddText("in both")
	before := s.Texts()
	scope, forget := s.Scope()
	scope.AddText("in both", "in the scope")
	if got := s.Scrub("in the scope"); got != Placeholder {
		t.Errorf("the scope's secret gives %q", got)
	}
	scope.AddText("never searched for")
	forget()
	scope.AddText("too late")
	if got := s.Texts(); !slices.Equal(got, before) || s.Scrub("in both") != Placeholder {
		t.Errorf("after forgetting, the texts are %q, want %q", got, before)
	}
}

func TestAFollowerKnowsTheSameSecrets(t *testing.T) {
	var host, guardian Secrets
	early, forgetEarly := host.Scope()
	early.AddText("before following")
	stop := host.Follow(guardian.Apply)
	host.Add(cty.StringVal("for good").Mark("secret"), cty.NilVal)
	late, _ := host.Scope()
	late.AddText("after following")
	if got := guardian.Texts(); !slices.Contains(got, "before following") || !slices.Equal(got, host.Texts()) {
		t.Errorf("the follower has %q", got)
	}
	forgetEarly()
	if got := guardian.Texts(); slices.Contains(got, "before following") || !slices.Equal(got, host.Texts()) {
		t.Errorf("after forgetting, the follower has %q", got)
	}
	stop()
	host.AddText("never told")
	if got := guardian.Scrub("never told"); got != "never told" {
		t.Errorf("after stop, the follower gives %q", got)
	}
}
