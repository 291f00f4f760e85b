package diag

import "testing"

func TestClosest(t *testing.T) {
	names := []string{"version", "validate", "run", "schema", "db2", "db1"}
	for given, want := range map[string]string{
		"rnu": "run", "RUN": "run", "valdiate": "validate", "shema": "schema",
		"db": "db1", "apply": "", "x": "", "": "",
	} {
		if got := Closest(given, names); got != want {
			t.Errorf("Closest(%q) = %q, want %q", given, got, want)
		}
	}
}
