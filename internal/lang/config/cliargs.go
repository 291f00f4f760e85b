package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/tfenv"
)

// cliArgs are the flags in one of the TF_CLI_ARGS variables that change a value.
type cliArgs struct {
	vars  []VarArg
	state string
}

// readCLIArgs applies the flags that Terraform takes from the environment. Those
// of TF_CLI_ARGS come after those for one command, and so replace them.
func (t *Tree) readCLIArgs(dir string, environ []string) (diags hcl.Diagnostics) {
	read := func(variable string) (Inputs, string) {
		inputs := Inputs{}
		args, err := parseCLIArgs(tfenv.Get(environ, variable))
		if err != nil {
			diags = append(diags, diag.Errorf(nil, "Invalid "+variable, "The flags in %s cannot be read: %v.", variable, err)...)
		}
		for _, d := range t.readVarArgs(inputs, dir, args.vars, " in "+variable) {
			d.Detail += " The flag is in " + variable + "."
			diags = append(diags, d)
		}
		return inputs, args.state
	}
	plan, planState := read("TF_CLI_ARGS_plan")
	apply, applyState := read("TF_CLI_ARGS_apply")
	common, commonState := read("TF_CLI_ARGS")

	for name, given := range apply {
		if rival, ok := plan[name]; ok {
			given.rival = &rival
		}
		plan[name] = given
	}
	maps.Copy(t.Inputs, plan)
	maps.Copy(t.Inputs, common)

	t.statePath = cmp.Or(commonState, applyState, planState)
	t.statePathsDiffer = commonState == "" && planState != "" && under(t.Folder, planState) != under(t.Folder, t.statePath)
	return diags
}

// StatePath gives the -state of the TF_CLI_ARGS variables, or "". It is for the
// local backend alone, and relative to the root's folder.
func (s *Shared) StatePath() (string, error) {
	if s.statePathsDiffer {
		return "", errors.New("the -state of TF_CLI_ARGS_plan is not that of TF_CLI_ARGS_apply: choose one with tflease's own -state")
	}
	return s.statePath, nil
}

func parseCLIArgs(text string) (args cliArgs, err error) {
	words, err := splitWords(text)
	for i := 0; i < len(words); i++ {
		flag, value, hasValue := strings.Cut(words[i], "=")
		if strings.HasPrefix(flag, "--") {
			flag = flag[1:]
		}
		if flag != "-var" && flag != "-var-file" && flag != "-state" {
			continue
		}
		if !hasValue {
			i++
			if i == len(words) {
				return cliArgs{}, errors.New(flag + " has no value")
			}
			value = words[i]
		}
		if flag == "-state" {
			args.state = value
		} else {
			args.vars = append(args.vars, VarArg{Text: value, File: flag == "-var-file"})
		}
	}
	return args, err
}

// splitWords splits text as Terraform does. That is like a shell that expands
// nothing, except that a backslash escapes any character within double quotes too.
// Terraform's library for this can start a process, which this package must not.
func splitWords(text string) (words []string, err error) {
	var word []byte // nil between words
	var quote byte  // the one that is open
	endWord := func() {
		if word != nil {
			words, word = append(words, string(word)), nil
		}
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			i++
			if i == len(text) {
				return nil, errors.New("it ends in a backslash")
			}
			word = append(word, text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote, word = c, append([]byte{}, word...)
		case strings.IndexByte(" \t\r\n", c) >= 0:
			endWord()
		case strings.IndexByte(";&|<>()`", c) >= 0: // Terraform drops the rest, refuses, or changes its rules
			return nil, fmt.Errorf("a %c must be in quotes", c)
		default:
			word = append(word, c)
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	endWord()
	return words, nil
}
