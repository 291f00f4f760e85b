package ephemeral_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestCoreLinksNoPluginMachinery(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../addrs", "../renewal", "../closer", ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "go-cty") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for pkg := range strings.FieldsSeq(string(out)) {
		for _, banned := range []string{"grpc", "protobuf", "go-plugin", "vault", "os/exec"} {
			if strings.Contains(pkg, banned) {
				t.Errorf("the core depends on %s", pkg)
			}
		}
	}
}
