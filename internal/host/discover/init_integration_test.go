//go:build integration

package discover

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/leaf/registry"
	"github.com/tflease/tflease/internal/testing/testbed"
)

// initialise runs a real init, from the site's mirror alone.
func (s *site) initialise(tool, constraints string) error {
	setting := ""
	if constraints != "" {
		setting = fmt.Sprintf(", version = %q", constraints)
	}
	s.write("cönfig/main.tf", "terraform {\n  required_providers {\n    fake = { source = \"acme/fake\""+setting+" }\n  }\n}\n")
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testbed.Tool(s.t, tool), "init", "-no-color", "-plugin-dir="+s.path("mirror"))
	cmd.Dir, cmd.Env = s.Dir, append(testbed.Environ(s.t), s.Environ...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func TestIntegrationAfterInit(t *testing.T) {
	for tool, host := range map[string]string{"terraform": terraform, "tofu": opentofu} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.Environ = append(s.Environ, "TF_DATA_DIR=data")
			binary := s.install("mirror", host, "1.0.0")
			s.write(filepath.Join("mirror", host, "acme/fake/1.0.0", platform, "docs/LICENSE"), "text")
			must(t, s.initialise(tool, "~> 1.0"))

			s.install("cönfig/data/providers", host, "1.1.0")
			s.finds("~> 1.0", binary)
			must(t, os.WriteFile(binary, []byte("changed"), 0o700))
			s.refuses("~> 1.0", "does not match any checksum")
		})
	}
}

func TestIntegrationChoosesWhatTerraformChooses(t *testing.T) {
	texts := append([]string(nil), badConstraints...)
	for text := range constraintCases {
		texts = append(texts, text)
	}
	for _, text := range texts {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			for _, v := range releases {
				s.install("mirror", terraform, v)
			}
			s.PluginDirs = []string{s.path("mirror")}
			var ours Package
			if cs, err := ParseConstraints(text); err == nil {
				ours, _ = s.finder().Find(fake, cs)
			}
			err := s.initialise("terraform", text)
			if theirs := s.finder().locks[registry.Source{Host: terraform, Namespace: "acme", Type: "fake"}].version; cmp.Or(ours.Version, "0.0.0") != theirs.String() {
				t.Errorf("we choose %q, and Terraform %q: %v", ours.Version, theirs, err)
			}
		})
	}
}
