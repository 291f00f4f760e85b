package eval

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
)

// A generator writes a random configuration. Each value in it is a string that
// has the address of every lease that went into it, so a value tells exactly which
// instances it needs, with no help from the code that is being tested.
type generator struct {
	*rand.Rand
	files   map[string]*strings.Builder
	modules int
}

// A declared is something that later expressions can refer to.
type declared struct {
	address  string
	repeats  string   // "count", "for_each", "none" for a count of 0, or ""
	suffixes []string // the ways from one of its instances to a string
}

// A place is where an expression is written.
type place struct {
	visible []declared
	repeats string // of the block or call that has the expression
}

func choose[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

// key writes an index that is known before anything opens. Under count there are
// three instances, and under for_each the keys are a, b and c.
func (g *generator) key(repeats string, at place) string {
	number := choose(g, fmt.Sprint(g.IntN(3)), "var.n", "local.next")
	if at.repeats != "" && g.IntN(3) > 0 {
		number = map[string]string{"none": "count.index", "count": "count.index", "for_each": "each.value"}[at.repeats]
	}
	switch {
	case repeats == "count":
		return number
	case at.repeats == "for_each" && g.IntN(2) == 0:
		return "each.key"
	}
	return choose(g, `"b"`, "local.names["+number+"]")
}

// reference writes one string that is made of a declaration.
func (g *generator) reference(at place) string {
	d := choose(g, at.visible...)
	suffix := choose(g, d.suffixes...)
	switch kind := g.IntN(10); {
	case d.repeats == "":
		return d.address + suffix
	case kind == 0 || d.repeats == "none":
		return fmt.Sprintf(`join(" ", [for i in %s : i%s])`, d.address, suffix)
	case kind == 1 && d.repeats == "count":
		return fmt.Sprintf(`join(" ", %s[*]%s)`, d.address, suffix)
	case kind == 2:
		return fmt.Sprintf(`join(" ", [for k in [%s, %s] : %s[k]%s])`, g.key(d.repeats, at), g.key(d.repeats, at), d.address, suffix)
	}
	return fmt.Sprintf("%s[%s]%s", d.address, g.key(d.repeats, at), suffix)
}

func (g *generator) expression(at place) string {
	parts := []string{`"-"`}
	for range 1 + g.IntN(2) {
		parts = append(parts, g.reference(at))
	}
	return `join(" ", [` + strings.Join(parts, ", ") + "])"
}

// module writes a module into a folder, and gives what it declares.
func (g *generator) module(dir string, depth int) []declared {
	src := new(strings.Builder)
	g.files[dir] = src
	fmt.Fprintf(src, `variable "n" { default = %d }
variable "in" {
  default   = "-"
  ephemeral = true
}
locals {
  names = ["a", "b", "c"]
  next  = (var.n + 1) %% 3
}
`, g.IntN(3))
	visible := []declared{{address: "var.in", suffixes: []string{""}}}
	for i := range 2 + g.IntN(3) {
		at := place{visible, choose(g, "", "", "count", "count", "for_each", "for_each", "for_each", "none")}
		meta := map[string]string{"none": "count = 0", "count": "count = 3", "for_each": "for_each = { a = 0, b = 1, c = 2 }"}[at.repeats]
		switch kind := g.IntN(5); {
		case kind == 0:
			fmt.Fprintf(src, "locals { l%d = %s }\n", i, g.expression(place{visible: visible}))
			visible = append(visible, declared{fmt.Sprint("local.l", i), "", []string{""}})
		case kind == 1 && depth < 2:
			g.modules++
			child := fmt.Sprint("m", g.modules)
			g.module(path.Join(dir, child), depth+1)
			fmt.Fprintf(src, "module %q {\nsource = \"./%[1]s\"\n%s\nn = %s\nin = %s\n}\n", child, meta, g.key("count", at), g.expression(at))
			visible = append(visible, declared{"module." + child, at.repeats, []string{".x", ".y"}})
		default:
			fmt.Fprintf(src, "ephemeral \"fake_lease\" \"b%d\" {\n%s\ninput = %s\n}\n", i, meta, g.expression(at))
			visible = append(visible, declared{fmt.Sprint("ephemeral.fake_lease.b", i), at.repeats, []string{".trail"}})
		}
	}
	if depth > 0 {
		for _, name := range []string{"x", "y"} {
			fmt.Fprintf(src, "output %q {\nvalue = %s\nephemeral = true\n}\n", name, g.expression(place{visible: visible[1:]}))
		}
	}
	return visible
}

func TestNeedsAreExactInRandomConfigurations(t *testing.T) {
	t.Parallel()
	narrowed := 0
	const seeds = 150
	for seed := range uint64(seeds) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), files: map[string]*strings.Builder{}}
		visible := g.module(".", 0)
		asked := export(g.expression(place{visible: visible[len(visible)-2:]}))
		var src strings.Builder
		for _, dir := range sortedKeys(g.files) {
			fmt.Fprintf(&src, "-- %s/generated.tf --\n%s", dir, g.files[dir])
		}
		dir := folder(t, src.String())

		var everything []string
		for _, block := range EphemeralBlocks(trial{Dir: dir}.mustLoad(t).root) {
			everything = append(everything, block.String())
		}
		want, all := trial{Dir: dir, Exports: asked, Targets: everything}.run(t)
		got, opened := trial{Dir: dir, Exports: asked}.run(t)
		var value string
		if err := json.Unmarshal([]byte(strings.TrimPrefix(got, "X=")), &value); err != nil || got != want {
			t.Fatalf("seed %d: %s gives\n%s\nand with everything open\n%s\n%s", seed, asked[0].Expr, got, want, &src)
		}
		needed := slices.DeleteFunc(strings.Fields(value), func(word string) bool { return word == "-" })
		slices.Sort(needed)
		slices.Sort(opened)
		needed = slices.Compact(needed)
		if !slices.Equal(opened, needed) {
			t.Fatalf("seed %d: %s opens\n%q\nand needs\n%q\n%s", seed, asked[0].Expr, opened, needed, &src)
		}
		if len(opened) > 0 && len(opened) < len(all) {
			narrowed++
		}
	}
	if narrowed < seeds/2 {
		t.Errorf("only %d requests needed some instances and not all", narrowed)
	}
}
