package eval

import (
	"strings"
	"testing"
)

func TestInstancesShareOnlyArgumentsThatCannotDiffer(t *testing.T) {
	t.Parallel()
	req := trial{Dir: folder(t, `
		locals { id = uuid() }
		ephemeral "fake_lease" "alike" {
		  count = 3
		  input = local.id
		}
		ephemeral "fake_lease" "called" {
		  count = 3
		  input = ["id-${uuid()}"]
		}
		ephemeral "fake_lease" "indexed" {
		  count = 3
		  input = count.index
		}
	`), Exports: export("[for b in [ephemeral.fake_lease.alike, ephemeral.fake_lease.called, ephemeral.fake_lease.indexed] : length(distinct(b[*].output))]")}
	wantAll(t, evaluated(t, req), "X=[1,3,3]")
}

func TestBlockErrors(t *testing.T) {
	t.Parallel()
	for want, src := range map[string]string{
		// Iteration takes the marks off the elements that become labels.
		"Duplicate map block": `
			variable "s" {
			  default   = "hunter2"
			  sensitive = true
			}
			ephemeral "fake_nested" "a" {
			  dynamic "map" {
			    for_each = split(",", upper("${var.s},${var.s}"))
			    labels   = [map.value]
			    content {}
			  }
			}`,
		`ephemeral.fake_lease.b["KEY"].secret`: `
			ephemeral "fake_lease" "b" { for_each = { id = 1 } }
			ephemeral "fake_lease" "c" { input = [ephemeral.fake_lease.b.id.secret, ephemeral.fake_lease.b.secret] }
			ephemeral "fake_nested" "a" { depends_on = [ephemeral.fake_lease.c] }`,
		"Value too large": `
			locals { deep = ` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + ` }
			ephemeral "fake_lease" "b" { input = ` + strings.Repeat("[", 200) + "local.deep" + strings.Repeat("]", 200) + ` }
			ephemeral "fake_nested" "a" { depends_on = [ephemeral.fake_lease.b] }`,
	} {
		req := trial{Dir: folder(t, src), Exports: export("ephemeral.fake_nested.a")}
		got := evaluated(t, req)
		if wantAll(t, got, want); strings.Contains(got, "HUNTER2") || strings.Count(got, "Error: ") != 1 {
			t.Errorf("want one error and no secret:\n%s", got)
		}
	}
}

func TestKeyOfAVersionedSecretGetsAHint(t *testing.T) {
	t.Parallel()
	req := trial{Dir: folder(t, `ephemeral "fake_lease" "kv" { input = { data = { data = { key = 1 }, metadata = {} } } }`)}
	wantEach(t, req, map[string]string{
		`ephemeral.fake_lease.kv.output.data.key`:    "write .data.data",
		`ephemeral.fake_lease.kv.output.data["key"]`: "write .data.data",
	})
	req.Exports = export(`ephemeral.fake_lease.kv.output.data.data.other`)
	if got := evaluated(t, req); !strings.Contains(got, "Unsupported attribute") || strings.Contains(got, "KV") {
		t.Errorf("got %s", got)
	}
}

func TestResultKeepsWhatExpressionsCanReach(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		ephemeral "fake_lease" "a" {
		  count = 2
		  name  = "n"
		}
		locals { first = ephemeral.fake_lease.a[0] }
	`)
	const all = "id input map name output secret trail"
	for expr, want := range map[string]string{
		`length(@)`:                   "",
		`[@[*].id, @[0 + 1]["name"]]`: "id name",
		`[for a in @ : a.name]`:       "name",
		`@[0][lower("NAME")]`:         all,
		`lookup(@[0], "name")`:        all,
		`local.first.name`:            all,
	} {
		w := trial{Dir: dir, Exports: export(strings.ReplaceAll(expr, "@", "ephemeral.fake_lease.a"))}.mustLoad(t)
		v, diags := w.open(t.Context())
		if len(diags) > 0 {
			t.Fatal(expr, diags)
		}
		for _, res := range v.given {
			kept := res.values[0].Type().TupleElementType(0).AttributeTypes()
			if got := strings.Join(sortedKeys(kept), " "); got != want {
				t.Errorf("%s keeps %q, want %q", expr, got, want)
			}
		}
	}
}
