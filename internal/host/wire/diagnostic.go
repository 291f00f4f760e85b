package wire

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
)

// Diagnostics converts a provider's diagnostics. Each one's Extra is an
// [*ephemeral.DiagnosticExtra], with the attribute's path if there is one.
func Diagnostics(from []*Diagnostic) (diags hcl.Diagnostics) {
	for _, d := range from {
		// A severity that we do not know must not pass for success.
		severity := hcl.DiagError
		if d.GetSeverity() == Diagnostic_WARNING {
			severity = hcl.DiagWarning
		}
		summary := d.GetSummary()
		if summary == "" {
			summary = "Provider reported a problem"
		}
		diags = append(diags, &hcl.Diagnostic{
			Severity: severity,
			Summary:  summary,
			Detail:   d.GetDetail(),
			Extra:    &ephemeral.DiagnosticExtra{Kind: ephemeral.FaultProvider, Path: d.GetAttribute().path()},
		})
	}
	return diags
}

// path stops at the first step that it does not know.
func (p *AttributePath) path() (path cty.Path) {
	for _, step := range p.GetSteps() {
		switch s := step.GetSelector().(type) {
		case *PathStep_AttributeName:
			path = append(path, cty.GetAttrStep{Name: s.AttributeName})
		case *PathStep_ElementKeyString:
			path = append(path, cty.IndexStep{Key: cty.StringVal(s.ElementKeyString)})
		case *PathStep_ElementKeyInt:
			path = append(path, cty.IndexStep{Key: cty.NumberIntVal(s.ElementKeyInt)})
		default:
			return path
		}
	}
	return path
}
