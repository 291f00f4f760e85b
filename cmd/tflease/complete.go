package main

import (
	"flag"
	"os"
	"slices"
	"strings"

	"github.com/posener/complete"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/cli"
	"github.com/tflease/tflease/internal/run"
)

// completionScripts make each shell run "tflease completion" with the line so
// far in COMP_LINE, and complete a file's name if that prints nothing. tflease
// completes what follows the last "=", which only bash treats as a word.
var completionScripts = map[string]string{
	"bash": "complete -o default -C 'tflease completion' tflease\n",
	"zsh": `_tflease() {
  local -a found=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" tflease completion)"})
  compset -P '*='
  compadd -a found || _files
}
compdef _tflease tflease
`,
	"fish": `function __tflease_complete
    set -l found (COMP_LINE=(commandline -cp | string collect) tflease completion)
    set -q found[1]; or return 1
    set -l before (commandline -ct | string match -r '.*=')
    printf '%s\n' "$before"$found
end
complete -c tflease -n '__tflease_complete >/dev/null' -f -a '(__tflease_complete)'
`,
}

func printCompletionScript(line *commandLine) int {
	script, ok := completionScripts[line.operand()]
	if !ok {
		return cli.Fail(line.opts, "Invalid command line", "Name a shell: bash, zsh or fish.")
	}
	return cli.Print(line.opts, script)
}

// completeLine prints the completions of COMP_LINE, and reports whether a shell
// has asked for them.
func completeLine(args []string) bool {
	if len(args) == 0 || args[0] != "completion" || os.Getenv("COMP_LINE") == "" {
		return false
	}
	root := complete.Command{Sub: complete.Commands{}, Flags: complete.Flags{"-chdir": complete.PredictAnything}}
	for _, c := range commands() {
		root.Sub[c.name] = c.completion()
	}
	return complete.New("tflease", root).Complete()
}

func (c command) completion() complete.Command {
	values := map[string]complete.Predictor{
		"on-lost":    complete.PredictSet("continue", "stop"),
		"on-replace": complete.PredictSet("restart", "none", "never", "SIGHUP", "SIGUSR1", "SIGUSR2"),
		"name":       complete.PredictFunc(func(complete.Args) []string { return cli.HolderNames() }),
		"target":     complete.PredictFunc(predictBlocks),
		"expires":    complete.PredictFunc(predictBlocks),
		"env-from":   complete.PredictFunc(predictReferences),
	}
	flags := complete.Flags{}
	c.flagSet(new(defaults())).VisitAll(func(f *flag.Flag) {
		switch {
		case isSwitch(f):
			flags["-"+f.Name] = complete.PredictNothing
		case values[f.Name] != nil:
			flags["-"+f.Name] = values[f.Name]
		default:
			flags["-"+f.Name] = complete.PredictAnything
		}
	})
	own := complete.Command{Flags: flags, Args: complete.PredictFunc(c.predictOperand)}
	return complete.Command{Args: complete.PredictFunc(func(a complete.Args) []string {
		if slices.Contains(a.Completed, "--") {
			return nil // the rest is the user's command
		}
		return own.Predict(a)
	})}
}

func (c command) predictOperand(a complete.Args) []string {
	// The library has split the word being typed at each "=", as in -env NAME=EXPR.
	if n := len(a.Completed); n >= 2 && slices.Contains([]string{"-env", "-file", "-file-base64"}, a.Completed[n-2]) && !strings.Contains(a.LastCompleted, "=") {
		return predictReferences(a)
	}
	switch c.name {
	case "check", "rotate":
		return predictBlocks(a)
	case "completion":
		return []string{"bash", "fish", "zsh"}
	case "help":
		return commandNames()
	}
	return nil
}

func predictBlocks(complete.Args) []string {
	var found []string
	for _, block := range blocks() {
		found = append(found, block.String())
	}
	return found
}

// predictReferences offers each block with and without a dot, so that the shell
// adds no space where an attribute may follow.
func predictReferences(complete.Args) []string {
	var found []string
	for _, block := range blocks() {
		found = append(found, block.String(), block.String()+".")
	}
	return found
}

// blocks lists the ephemeral blocks of the configuration that the line is about.
// It starts no provider.
func blocks() []addrs.ConfigResource {
	var req run.Request
	words := strings.Fields(strings.ReplaceAll(os.Getenv("COMP_LINE"), "-chdir=", "-chdir "))
	if i := slices.IndexFunc(words, func(w string) bool { return w == "-chdir" || w == "--chdir" }); i >= 0 && i+1 < len(words) {
		req.Dir = strings.Trim(words[i+1], `'"`)
	}
	req.Environ = os.Environ()
	loaded, _ := run.Load(req) // a configuration with errors still has blocks
	return loaded.Blocks()
}
