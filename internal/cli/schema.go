package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// Schema prints the ephemeral types on offer, or the attributes of the one
// named, and returns the exit status.
func Schema(opts Options, typeName string) int {
	var text string
	s := newSession(opts)
	if status := s.withEngine(func() { text = s.describe(typeName) }); status != 0 {
		return status
	}
	// The providers are gone by now, so a pager may take its time.
	child.DieOfSignals()
	return Print(opts, text)
}

func (s *session) describe(typeName string) string {
	var types []report.Type
	if !s.step(func(ctx context.Context) hcl.Diagnostics {
		offered, diags := s.engine.Schemas(ctx)
		for _, t := range offered {
			types = append(types, report.Type(t))
		}
		return diags
	}) {
		return ""
	}
	if typeName == "" {
		if len(types) == 0 {
			s.out.Notice("The configuration's providers offer no ephemeral types")
		}
		return report.TypeList(types)
	}
	var names []string
	for _, t := range types {
		names = append(names, t.Name)
	}
	if i := slices.Index(names, typeName); i >= 0 {
		return report.TypeSchema(types[i])
	}
	s.report(failure("Unknown ephemeral type", fmt.Sprintf(
		"The configuration's providers offer no ephemeral type %q.%s Run \"tflease schema\" for the list.",
		typeName, diag.DidYouMean(typeName, names))))
	return ""
}
