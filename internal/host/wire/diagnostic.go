package wire

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Diagnostics converts a provider's diagnostics. If extra is not nil, it makes
// each one's Extra from the path of the attribute concerned, which may be nil,
// and from whether it is an error with [FinalMark].
func Diagnostics(from []*Diagnostic, extra func(at cty.Path, final bool) any) (diags hcl.Diagnostics) {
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
		detail, final := cutFinalMark(d.GetDetail())
		converted := &hcl.Diagnostic{Severity: severity, Summary: summary, Detail: detail}
		if extra != nil {
			converted.Extra = extra(d.GetAttribute().path(), final && severity == hcl.DiagError)
		}
		diags = append(diags, converted)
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
