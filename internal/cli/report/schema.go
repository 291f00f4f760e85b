package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"

	"github.com/tflease/tflease/provider"
)

// Type is an ephemeral resource type that a provider offers.
type Type struct {
	Name     string
	Provider string // its source address
	Schema   *provider.Schema
}

// TypeList returns a table of ephemeral types and their providers.
func TypeList(types []Type) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, t := range types {
		fmt.Fprintf(w, "%s\t%s\n", Escape(t.Name), Escape(t.Provider))
	}
	_ = w.Flush() // to memory
	return b.String()
}

// TypeSchema describes the attributes and blocks of one ephemeral type.
func TypeSchema(t Type) string {
	var b strings.Builder
	writeEntry(&b, "", t.Name, []string{t.Provider}, map[string]bool{"deprecated": t.Schema.Deprecated}, t.Schema.Description)
	b.WriteString("\n")
	writeSchema(&b, "  ", t.Schema)
	return b.String()
}

func writeSchema(b *strings.Builder, indent string, s *provider.Schema) {
	for _, name := range slices.Sorted(maps.Keys(s.Attributes)) {
		a := s.Attributes[name]
		var kind string
		if a.Nested != nil {
			kind = a.Nested.Nesting.String() + " nested attribute"
		} else {
			kind = typeexpr.TypeString(a.Type)
		}
		use := "read-only"
		switch {
		case a.Required:
			use = "required"
		case a.Optional && a.Computed:
			use = "optional, computed"
		case a.Optional:
			use = "optional"
		}
		writeEntry(b, indent, name, []string{kind, use}, map[string]bool{"sensitive": a.Sensitive, "deprecated": a.Deprecated}, a.Description)
		if a.Nested != nil {
			writeSchema(b, indent+"    ", a.Nested.Schema)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Blocks)) {
		n := s.Blocks[name]
		writeEntry(b, indent, name, []string{n.Nesting.String() + " block"}, map[string]bool{
			fmt.Sprintf("at least %d", n.MinItems): n.MinItems > 0,
			fmt.Sprintf("at most %d", n.MaxItems):  n.MaxItems > 0,
			"deprecated":                           n.Schema.Deprecated,
		}, n.Schema.Description)
		writeSchema(b, indent+"    ", n.Schema)
	}
}

// writeEntry writes "name (facts)", with the flags that are set among the
// facts, and the description below.
func writeEntry(b *strings.Builder, indent, name string, facts []string, flags map[string]bool, description string) {
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		if flags[flag] {
			facts = append(facts, flag)
		}
	}
	fmt.Fprintf(b, "%s%s (%s)\n", indent, Escape(name), Escape(strings.Join(facts, ", ")))
	for line := range strings.Lines(EscapeLines(strings.TrimSpace(description))) {
		fmt.Fprintf(b, "%s\n", strings.TrimRight(indent+"  "+line, " \n"))
	}
}
