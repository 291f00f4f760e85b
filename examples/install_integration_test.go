//go:build linux && integration

package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// TestIntegrationInstall follows the manual's commands that build and install, in a
// copy of the checkout, and uses what they make from another folder.
func TestIntegrationInstall(t *testing.T) {
	clone := filepath.Join(t.TempDir(), "tflease")
	shell(t, "..", os.Environ(), `git ls-files -z -co --exclude-standard | tar -c --null --ignore-failed-read -T - | (mkdir "$1" && tar -x -C "$1")
		cd "$1" && git init -q && git add . && git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -q -m Copy`, clone)

	t.Run("command", func(t *testing.T) {
		bin := t.TempDir()
		shell(t, clone, append(os.Environ(), "GOBIN="+bin, "TARGETS=linux/"+runtime.GOARCH), block(t, "README.md", "go install"))
		unpacked := t.TempDir()
		shell(t, filepath.Join(clone, "dist"), os.Environ(), `sha256sum -c SHA256SUMS && tar -xzf *.tar.gz --strip-components=1 -C "$1"`, unpacked)

		for _, dir := range []string{bin, unpacked} {
			env := append(testbed.Environ(t), "PATH="+dir+":"+os.Getenv("PATH"))
			root := t.TempDir()
			write(t, filepath.Join(root, "main.tf"), `ephemeral "random_password" "p" { length = 20 }
				output "P" {
				  value     = ephemeral.random_password.p.result
				  ephemeral = true
				}`)
			got := shell(t, root, env, `mkdir plugins; cp "$1" plugins; printf '#!/bin/sh\necho "length ${#P}"' >job; chmod +x job
				`+block(t, "docs/providers.md", "-plugin-dir"), testbed.Provider(t, "random"))
			if !strings.Contains(got, "random_password") || !strings.Contains(got, "length 20\n") {
				t.Errorf("the tflease in %s printed\n%s", dir, got)
			}
		}
	})

	t.Run("library", func(t *testing.T) {
		module := filepath.Join(clone, "..", "module")
		write(t, filepath.Join(module, "main.go"), read(t, "password/main.go")["password/main.go"])
		got := shell(t, module, os.Environ(), "go mod init example.test/module\n"+block(t, "README.md", "go mod edit")+`go run . "$1"`, testbed.Provider(t, "random"))
		if got != "holding a password of 20 characters\n" {
			t.Errorf("the program printed\n%s", got)
		}
	})

	t.Run("provider", func(t *testing.T) {
		home := t.TempDir()
		localize := strings.NewReplacer("~", `"$1"`, "linux_amd64", "linux_"+runtime.GOARCH).Replace
		shell(t, clone, os.Environ(), localize(block(t, "docs/builtin.md", "go build")), home)
		for _, tool := range []string{"terraform", "tofu"} {
			root := t.TempDir()
			write(t, filepath.Join(root, "main.tf"), block(t, "docs/builtin.md", "required_providers")+block(t, "docs/builtin.md", "kubectl"))
			shell(t, root, testbed.Environ(t), `"$1" init -plugin-dir="$2/.terraform.d/plugins" && "$1" validate`, testbed.Tool(t, tool), home)
		}
	})

	t.Run("profile", func(t *testing.T) {
		if got := shell(t, clone, os.Environ(), block(t, "docs/performance.md", "pprof")); !strings.Contains(got, "InstanceValue") {
			t.Errorf("the profile is\n%s", got)
		}
	})

	t.Run("fuzz", func(t *testing.T) {
		// With -list it names the target, and does not fuzz.
		command := strings.Replace(block(t, "docs/testing.md", "-fuzz "), "-fuzz ", "-list ", 1)
		if got := shell(t, clone, os.Environ(), command); !strings.HasPrefix(got, "Fuzz") {
			t.Errorf("%s printed\n%s", command, got)
		}
	})

	t.Run("make", func(t *testing.T) {
		var targets []string
		for _, text := range manual(t) {
			for _, mention := range regexp.MustCompile("(?m)(?:^|`)make ([a-z]+)(?:`|$| +[#A-Z])").FindAllStringSubmatch(text, -1) {
				targets = append(targets, mention[1])
			}
		}
		if !slices.Contains(targets, "demo") {
			t.Errorf("found only the targets %q", targets)
		}
		shell(t, clone, os.Environ(), `make -n "$@"`, targets...)
	})
}

// block returns the page's first block of code that has the given text.
func block(t *testing.T, page, text string) string {
	t.Helper()
	for _, found := range regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(manual(t)["../"+page], -1) {
		if strings.Contains(found[1], text) {
			return found[1]
		}
	}
	t.Fatalf("%s has no block with %q", page, text)
	return ""
}

// shell runs a script up to its first failure, and returns its standard output.
func shell(t *testing.T, dir string, env []string, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, stdout, &stderr)
	}
	return string(stdout)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
