package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
)

// A lab is a scratch folder with our programs built in it.
type lab struct {
	dir, tools string
	release    string // the commit to compare with
	env        []string
	built      func() error
}

func newLab(ctx context.Context, tools, release, dir string) (*lab, error) {
	tools, err := filepath.Abs(tools)
	l := &lab{dir: dir, tools: tools, release: release, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "CHECKPOINT_DISABLE=1"}}
	l.built = sync.OnceValue(func() error { return l.build(ctx) })
	return l, errors.Join(err, os.Setenv("TFLEASE_TOOLS", filepath.Join(tools, "conda")))
}

func (l *lab) build(ctx context.Context) error {
	old := filepath.Join(l.dir, "release")
	steps := [][]string{{"git", "archive", "--prefix=release/", "-o", old + ".tar", l.release}, {"tar", "-xf", old + ".tar", "-C", l.dir}}
	plugin := func(name string) string {
		return filepath.Join("plugins/registry.terraform.io/hashicorp", name, "1.0.0", runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-"+name)
	}
	for _, p := range []struct{ name, module, pkg string }{
		{"tflease", ".", "./cmd/tflease"},
		{plugin("fake"), ".", "./internal/fakeprovider/terraform-provider-fake"},
		{plugin("bench"), "examples", "./bench/terraform-provider-bench"},
		{"bare", "examples", "./bench/bare"},
		{"floor", "examples", "./bench/floor"},
		{"released", old, "./cmd/tflease"},
		{"released-bench", filepath.Join(old, "examples"), "./bench"},
	} {
		steps = append(steps, []string{"go", "-C", p.module, "build", "-trimpath", "-o", l.program(p.name), p.pkg})
	}
	env := append(os.Environ(), "CGO_ENABLED=0") // as a release is built, and as the peers were
	for _, step := range steps {
		if _, err := output(ctx, "..", env, step...); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) program(name string) string { return filepath.Join(l.dir, name) }
func (l *lab) tool(name string) string    { return filepath.Join(l.tools, "conda", "bin", name) }

// prepare builds the programs, and writes files, by their paths under dir.
func (l *lab) prepare(dir string, files map[string]string) error {
	err := l.built()
	for name, text := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
	}
	return err
}

// initialise makes a folder with the given configuration, and runs a peer's init in it.
func (l *lab) initialise(ctx context.Context, peer, dir, config string) error {
	if err := l.prepare(dir, map[string]string{"main.tf": config}); err != nil {
		return err
	}
	args := []string{l.tool(peer), "init"}
	for _, parent := range []string{l.dir, filepath.Join(l.tools, "conda"), filepath.Join(l.tools, "conda-aws")} {
		args = append(args, "-plugin-dir="+filepath.Join(parent, "plugins"))
	}
	_, err := output(ctx, dir, l.env, args...)
	return err
}

// timed returns a side that times a program. Every sample begins without a state file.
func (l *lab) timed(ready func() error, dir string, withMemory bool, program string, args ...string) side {
	return func(ctx context.Context) (figures, error) {
		err := errors.Join(ready(), os.RemoveAll(filepath.Join(dir, "terraform.tfstate")))
		if err != nil {
			return nil, err
		}
		memory := peaks{}
		var watch func(pid int)
		if withMemory {
			watch = memory.watch
		}
		var result execution
		took := nanoseconds(func() { result, err = runProgram(ctx, dir, l.env, watch, append([]string{program}, args...)...) })
		return figures{"ms": took / ms, "cpu": float64(result.cpu) / ms, "MB": memory.total() / mb, "largest": memory.largest() / mb}, err
	}
}
