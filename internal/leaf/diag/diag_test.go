package diag

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
)

func TestCap(t *testing.T) {
	var diags hcl.Diagnostics
	for i := range 2 * MaxPlaces {
		diags = append(diags, Warningf(&hcl.Range{Start: hcl.Pos{Byte: i}}, "Warning", "")...)
	}
	for range 2 * MaxPlaces {
		diags = append(diags, Errorf(&hcl.Range{}, "Error", "")...)
	}
	kept := Cap(diags)
	if len(kept) != 3*MaxPlaces+1 || len(kept.Errs()) != 2*MaxPlaces {
		t.Errorf("kept %d, with %d errors", len(kept), len(kept.Errs()))
	}
	if last := kept[len(kept)-1]; last.Summary != "Too many problems" {
		t.Errorf("the last diagnostic is %v", last)
	}
}
