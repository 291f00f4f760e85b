package provider

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/settings"
	"github.com/tflease/tflease/internal/host/wire"
)

const decomposed = "cafe\u0301"

// wantChanged requires one warning, which names the attribute and quotes none of its text.
func wantChanged(t *testing.T, diags hcl.Diagnostics, attribute string) {
	t.Helper()
	if text := render(diags); len(diags) != 1 || diags.HasErrors() || !extra(diags[0]).Path.Equals(cty.GetAttrPath(attribute)) ||
		!strings.Contains(text, attribute) || !strings.Contains(text, "NFC") || strings.Contains(text, "caf") {
		t.Errorf("want a warning about %s, got: %s", attribute, text)
	}
}

func TestOpenWarnsOfChangedText(t *testing.T) {
	s := &Schema{Attributes: map[string]*Attribute{
		"user": {Type: cty.String, Computed: true},
		"data": {Type: cty.Map(cty.List(cty.String)), Computed: true},
	}}
	c := mustPass(newConfiguration(s, cty.NilVal))
	for _, result := range []*wire.DynamicValue{
		{Msgpack: must(msgpack.Marshal(map[string]any{"user": "thé", "data": map[string][]string{"k": {"a", decomposed}}}))},
		{Msgpack: must(msgpack.Marshal(map[string]any{"user": "thé", "data": map[string][]string{decomposed: {"a"}}}))},
		{Json: []byte(`{"user": "thé", "data": {"k": ["cafe\u0301"]}}`)},
	} {
		_, diags := new(Provider).checkOpened("t", c, &wire.OpenResponse{Result: result})
		wantChanged(t, diags, "data")
	}
}

// readChangedText gets text that is not in NFC from a data source, from state and from a function.
func readChangedText(t *testing.T, opt Option) (data, state hcl.Diagnostics, function error) {
	f := startFake(t, 6, WithTerraformVersion(decomposed), opt)
	_, data = f.ReadDataSource(t.Context(), "fake_echo", cty.NilVal, nil)
	_, state = f.DecodeState(t.Context(), "fake_thing", 1, []byte(`{"name": "thé", "secret": "cafe\u0301"}`))
	_, function = f.Functions(t.Context())["join"].Call([]cty.Value{cty.StringVal(""), cty.StringVal("cafe"), cty.StringVal("\u0301")})
	return data, state, function
}

func TestChangedTextIsReportedByDefault(t *testing.T) {
	t.Parallel()
	data, state, function := readChangedText(t, nil)
	wantChanged(t, data, "terraform_version")
	wantChanged(t, state, "secret")
	diags, _ := errors.AsType[hcl.Diagnostics](function)
	wantError(t, diags, ephemeral.FaultProvider, "function join", "NFC")
}

func TestOriginalTextIsToldInsteadOfReported(t *testing.T) {
	t.Parallel()
	var told []string
	data, state, function := readChangedText(t, func(s *settings.Provider) {
		s.OriginalText = func(text string) { told = append(told, text) }
	})
	if data != nil || state != nil || function != nil || !slices.Equal(told, []string{decomposed, decomposed}) {
		t.Errorf("told of %q, with %v, %v and %v", told, data, state, function)
	}
}
