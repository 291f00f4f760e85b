package main

import (
	"errors"
	"flag"
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tflease/tflease/internal/cli"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/run"
)

// A flagGroup defines flags that store into o. No error of theirs quotes the
// value, which may be a secret.
type flagGroup func(fs *flag.FlagSet, o *cli.Options)

func defaults() cli.Options {
	return cli.Options{
		Request:          run.Request{Parallelism: run.DefaultParallelism},
		KillAfter:        10 * time.Second,
		CloseParallelism: bound.Concurrency,
		StartTimeout:     time.Minute,
		CallTimeout:      5 * time.Minute,
		RenewTimeout:     time.Minute,
		CloseTimeout:     bound.Close,
		ShutdownTimeout:  bound.Shutdown,
		StopTimeout:      5 * time.Second,
	}
}

func locationFlags(fs *flag.FlagSet, o *cli.Options) {
	r := &o.Request
	textFlag(fs, "chdir", "Read the configuration in `DIR`.", func(dir string) { r.Dir = dir })
	textFlag(fs, "plugin-dir", "Look for providers in `DIR`. Repeatable.", func(dir string) { r.PluginDirs = append(r.PluginDirs, dir) })
}

func valueFlags(fs *flag.FlagSet, o *cli.Options) {
	r := &o.Request
	pairFlag(fs, "var", "NAME=VALUE", "Set an input variable", func(name, value string) {
		r.Vars = append(r.Vars, config.VarArg{Text: name + "=" + value})
	})
	textFlag(fs, "var-file", "Set input variables from `FILE`. Repeatable.", func(path string) {
		r.Vars = append(r.Vars, config.VarArg{Text: path, File: true})
	})
	pairFlag(fs, "env", "NAME=EXPR", "Give the command a value in an environment variable", func(name, expr string) {
		r.Exports = append(r.Exports, run.Export{Name: name, Expr: expr})
	})
	pairFlag(fs, "file", "NAME=EXPR", "Write a value to a private file and set the variable to its path", func(name, expr string) {
		r.Exports = append(r.Exports, run.Export{Name: name, Expr: expr, File: true})
	})
	pairFlag(fs, "file-base64", "NAME=EXPR", "Like -file, but decode the value from base64", func(name, expr string) {
		r.Exports = append(r.Exports, run.Export{Name: name, Expr: expr, File: true, Base64: true})
	})
	textFlag(fs, "env-from", "Set a variable for each element of the map or object `EXPR`. Repeatable.", func(expr string) {
		r.Exports = append(r.Exports, run.Export{Expr: expr, Spread: true})
	})
	globFlag(fs, &r.Outputs, "output", "Use only the ephemeral outputs whose names match `GLOB`. Repeatable.")
	textFlag(fs, "state", "Read managed resources from the state in `FILE`, not from the backend.", func(path string) { r.State = path })
}

func blockFlags(fs *flag.FlagSet, o *cli.Options) {
	r := &o.Request
	textFlag(fs, "target", "Open the block or instance `ADDR` even if no value needs it. Repeatable.", func(addr string) { r.Targets = append(r.Targets, addr) })
	pairFlag(fs, "expires", "ADDR=EXPR", "Give the expiry of a block whose provider tells none", func(addr, expr string) {
		r.Expires = append(r.Expires, run.Expiry{Addr: addr, Expr: expr})
	})
}

// commandFlags shape the command's files, arguments and environment.
func commandFlags(fs *flag.FlagSet, o *cli.Options) {
	fs.Func("file-name", "Choose the name of a -file's file, as `NAME=BASENAME`. Repeatable.", func(text string) error {
		name, base, _ := strings.Cut(text, "=")
		if name == "" || base == "." || !filepath.IsLocal(base) || filepath.Base(base) != base {
			return errors.New("must have the form NAME=BASENAME, where BASENAME is a file's name with no folder")
		}
		for other, taken := range o.FileNames {
			if other == name || strings.EqualFold(taken, base) {
				return errors.New("must not repeat the NAME or the BASENAME of an earlier one")
			}
		}
		if o.FileNames == nil {
			o.FileNames = map[string]string{}
		}
		o.FileNames[name] = base
		return nil
	})
	textFlag(fs, "file-dir", "Put the files in `DIR`, and not in a new private folder. Name them with -file-name.", func(dir string) { o.FileDir = dir })
	fs.Func("file-mode", "Give the files the permissions `MODE`, in octal. Default: 0600.", func(text string) (err error) {
		o.FileMode, err = environ.ParseMode(text)
		if err != nil {
			return errors.New("must be permissions in octal that let someone read, such as 0640")
		}
		return nil
	})
	fs.Func("file-owner", "Give the files to `USER[:GROUP]`, by name or number.", func(text string) (err error) {
		o.FileOwner, err = environ.ParseOwner(text)
		if err != nil {
			return fmt.Errorf("must be a user or group of this system: %w", err)
		}
		return nil
	})
	fs.BoolVar(&o.FileArgs, "file-args", false, "Replace {{NAME}} in the command's arguments with the path of the -file NAME.")
	unsetFlag(fs, o)
}

func colorFlag(fs *flag.FlagSet, o *cli.Options) {
	fs.BoolVar(&o.NoColor, "no-color", false, "Use no colour, even on a terminal.")
}

func outputFlags(fs *flag.FlagSet, o *cli.Options) {
	colorFlag(fs, o)
	fs.BoolVar(&o.JSON, "json", false, "Write one JSON event a line.")
	fs.BoolVar(&o.Quiet, "quiet", false, "Write only warnings and errors.")
}

func providerFlags(fs *flag.FlagSet, o *cli.Options) {
	durationFlag(fs, &o.StartTimeout, "start-timeout", "for a provider to start")
	durationFlag(fs, &o.CallTimeout, "call-timeout", "for any call to a provider, such as an Open")
	durationFlag(fs, &o.StopTimeout, "stop-timeout", "for the providers to stop")
}

func leaseFlags(fs *flag.FlagSet, o *cli.Options) {
	durationFlag(fs, &o.RenewTimeout, "renew-timeout", "for one renewal or replacement")
	durationFlag(fs, &o.CloseTimeout, "close-timeout", "for closing one lease")
	durationFlag(fs, &o.ShutdownTimeout, "shutdown-timeout", "for closing all leases")
	durationFlag(fs, &o.KillAfter, "kill-after", "for a command that was told to stop, and its children, then kill them")
}

func seedFlag(fs *flag.FlagSet, o *cli.Options) {
	fs.Func("seed", "Replay the run that printed the seed `N`.", func(text string) error {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil || seed == 0 {
			return errors.New("must be a whole number, at least 1")
		}
		o.Seed = seed
		return nil
	})
}

// jobFlags are what run and hold share.
func jobFlags(fs *flag.FlagSet, o *cli.Options) {
	maskFlag(fs, o)
	nameFlag(fs, o, "Let other commands find this one by `NAME`, and not only by its folder.")
	capFlag(fs, &o.Retries, "retries", "Retry a failed renewal at most `N` times. By default retries go on until the lease expires, or for 5m if that time is unknown.")
	capFlag(fs, &o.CloseRetries, "close-retries", "Retry a failed Close at most `N` times. By default retries go on until -shutdown-timeout.")
	countFlag(fs, &o.Request.Parallelism, "parallelism", "Open at most `N` instances at once.")
	countFlag(fs, &o.CloseParallelism, "close-parallelism", "Close at most `N` leases at once.")
	fs.Func("drain", "Close a replaced lease `DURATION` after the files have its successor. By default that is 30s if a program was told to reload, and otherwise when the lease expires.", setDuration(&o.Drain))
	fs.Func("on-lost", "Whether to go on when a lease is lost, `continue|stop`. Default: continue.", func(text string) error {
		if text != "continue" && text != "stop" {
			return errors.New(`must be "continue" or "stop"`)
		}
		o.StopOnLost = text == "stop"
		return nil
	})
}

func runFlags(fs *flag.FlagSet, o *cli.Options) {
	fs.Func("on-replace", "Replace every lease before it expires, and tell the command by `restart|SIGNAL|none|never`. With a signal, such as SIGHUP, or with none, it keeps running and each -file is rewritten. With never, nothing is replaced. By default, the leases that only files need are replaced.", func(text string) error {
		action, named := map[string]cli.OnReplace{"restart": cli.Restart, "none": cli.Rewrite, "never": cli.Never}[text]
		sig, isSignal := child.ParseSignal(text)
		switch {
		case isSignal:
			action = cli.Rewrite
		case !named:
			return errors.New(`must be "restart", "none", "never" or the name of a signal, such as SIGHUP`)
		}
		o.OnReplace, o.ReplaceSignal = action, sig
		return nil
	})
}

func holdFlags(fs *flag.FlagSet, o *cli.Options) {
	fs.BoolVar(&o.Detach, "detach", false, "Return once the leases are open, and go on in the background. Needs -for.")
	fs.Func("for", "Close the leases and end after `DURATION`.", setDuration(&o.For))
}

// clientFlags find a hold or a run.
func clientFlags(fs *flag.FlagSet, o *cli.Options) {
	textFlag(fs, "chdir", "Ask the holder of the configuration in `DIR`.", func(dir string) { o.Request.Dir = dir })
	nameFlag(fs, o, "Ask the holder that has this `NAME`, or this process ID.")
}

func statusFlags(fs *flag.FlagSet, o *cli.Options) {
	colorFlag(fs, o)
	fs.BoolVar(&o.JSON, "json", false, "Write one JSON object.")
}

func maskFlag(fs *flag.FlagSet, o *cli.Options) {
	fs.BoolVar(&o.Mask, "mask", false, "Replace secrets in the command's stdout and stderr, unless they are a terminal.")
}

func unsetFlag(fs *flag.FlagSet, o *cli.Options) {
	globFlag(fs, &o.Unset, "unset", "Keep inherited variables whose names match `GLOB` from the command, but not from the providers. Repeatable.")
}

func nameFlag(fs *flag.FlagSet, o *cli.Options, usage string) {
	textFlag(fs, "name", usage, func(name string) { o.Name = strings.ToValidUTF8(name, "\uFFFD") })
}

func textFlag(fs *flag.FlagSet, name, usage string, set func(string)) {
	fs.Func(name, usage, func(text string) error {
		if text == "" {
			return errors.New("must not be empty")
		}
		set(text)
		return nil
	})
}

func globFlag(fs *flag.FlagSet, p *[]string, name, usage string) {
	fs.Func(name, usage, func(text string) error {
		if _, err := path.Match(text, ""); err != nil || text == "" {
			return errors.New("must be a name, or a pattern such as TF_VAR_*")
		}
		*p = append(*p, text)
		return nil
	})
}

func pairFlag(fs *flag.FlagSet, name, form, usage string, set func(key, value string)) {
	fs.Func(name, fmt.Sprintf("%s, as `%s`. Repeatable.", usage, form), func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return fmt.Errorf("must have the form %s", form)
		}
		set(key, value)
		return nil
	})
}

func durationFlag(fs *flag.FlagSet, p *time.Duration, name, purpose string) {
	initial := strings.Replace(p.String(), "m0s", "m", 1)
	fs.Func(name, fmt.Sprintf("Wait at most `DURATION` %s. Default: %s.", purpose, initial), setDuration(p))
}

func setDuration(p *time.Duration) func(string) error {
	return func(text string) error {
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			return errors.New("must be a positive duration, such as 30s or 2m")
		}
		*p = d
		return nil
	}
}

func countFlag(fs *flag.FlagSet, p *int, name, usage string) {
	fs.Func(name, fmt.Sprintf("%s Default: %d.", usage, *p), func(text string) (err error) {
		*p, err = parseCount(text, 1)
		return err
	})
}

// capFlag leaves *p nil unless the flag is given.
func capFlag(fs *flag.FlagSet, p **int, name, usage string) {
	fs.Func(name, usage, func(text string) error {
		n, err := parseCount(text, 0)
		*p = &n
		return err
	})
}

func parseCount(text string, least int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, fmt.Errorf("must be a whole number, at least %d", least)
	}
	return n, nil
}
