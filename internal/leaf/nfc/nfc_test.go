package nfc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func TestOnlyChangedWordsAreRefused(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		src, value string
		refused    bool
	}{
		{"cafe\u0301-2024", "cafe\u0301-2024", true},
		{"user:cafe\u0301", "postgres://me:caf\u00e9@db", true},
		{"user:cafe\u0301", "user", false},
		{"cafe\u0301", "th\u00e9", false},
		{"caf\u00e9", "caf\u00e9", false},
		{`"a\ncafe\u0301"`, "caf\u00e9", true},
		{`"cafe\U00000301"`, "caf\u00e9", true},
		{`"cafe\\u0301"`, "caf\u00e9", false},
		{`"\ud87e\udc00"`, "\U0002f800", true},
		{"\u0301-2024\n", "cafe\u0301-2024", true},
		{`{"k": "\u0306-2024"}`, "\u0438\u0306-2024", true},
		{"\u0301-2024", "me:\u0301-2024", false},
		{"\u0301-2024", "caf\u00e9-2025", false},
		{"1\u212a", "1K", true},
		{"a=\u0338", "a\u2260", true},
		{"\u1112\u1161\u11ab", "\ud55c", true},
	} {
		var c Changes
		c.NoteSource("the test", tt.src)
		text := cty.StringVal(tt.value)
		for _, val := range []cty.Value{text, cty.ListVal([]cty.Value{text.Mark("secret")}), cty.ObjectVal(map[string]cty.Value{tt.value: cty.True})} {
			if err := c.Check(val); (err != nil) != tt.refused {
				t.Errorf("after %+q, %#v gives %v", tt.src, val, err)
			}
		}
	}
}

func TestManyWords(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 3 * maxWords {
		fmt.Fprintf(&text, "e\u0301%d ", i)
	}
	var c Changes
	c.Note("the test", text.String())
	if err := c.Check(cty.StringVal(fmt.Sprint("\u00e9", 3*maxWords-1))); err == nil || len(c.origins) != maxWords+1 {
		t.Errorf("%d words give %v", len(c.origins), err)
	}
}
