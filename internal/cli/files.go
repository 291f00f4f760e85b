package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/run"
)

// prepareFiles finds out, before anything is opened, whether files can be written.
func (s *session) prepareFiles() bool {
	err := s.folder.Prepare()
	return err == nil || s.report(errorf("Cannot write the files", "%v.", err))
}

func (s *session) writeFiles(settings environ.Settings) (paths map[string]string, diags hcl.Diagnostics) {
	paths, err := s.folder.Write(settings)
	if err != nil {
		return nil, diag.Errorf(nil, "Cannot write the file", "Could not write %v.", err)
	}
	return paths, nil
}

func (o *Options) hasFiles() bool {
	return slices.ContainsFunc(o.Request.Exports, func(x run.Export) bool { return x.File })
}

// placeholder is what stands for the path of a -file under -file-args.
func placeholder(name string) string { return "{{" + name + "}}" }

func mentions(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, placeholder(name)) })
}

// checkFileFlags checks -file-name and -file-args against the -file flags and
// the command's arguments.
func (o *Options) checkFileFlags(args []string) hcl.Diagnostics {
	for _, name := range slices.Sorted(maps.Keys(o.FileNames)) {
		if !slices.ContainsFunc(o.Request.Exports, func(x run.Export) bool { return x.File && x.Name == name }) {
			return diag.Errorf(nil, "Invalid -file-name argument", "There is no -file %s=EXPR for it to name.", name)
		}
	}
	if !o.FileArgs {
		return nil
	}
	used := false
	for _, x := range o.Request.Exports {
		if x.Spread || !mentions(args, x.Name) {
			continue
		}
		if !x.File {
			return diag.Errorf(nil, "Value among the arguments",
				"%s names an -env, but other users can see a command's arguments. Only the path of a -file can go there.", placeholder(x.Name))
		}
		used = true
	}
	if !used {
		return failure("No file among the arguments", "-file-args is set, but no argument of the command has {{NAME}} with the NAME of a -file.")
	}
	return nil
}

// withPaths returns args with each -file's path in place of its placeholder.
func (o *Options) withPaths(args []string, paths map[string]string) ([]string, hcl.Diagnostics) {
	var pairs []string
	for _, x := range o.Request.Exports {
		if !x.File || !mentions(args, x.Name) {
			continue
		}
		if paths[x.Name] == "" {
			return nil, diag.Errorf(nil, "No file for an argument", "The value for %s is null, so %s has no path to stand for.", x.Name, placeholder(x.Name))
		}
		pairs = append(pairs, placeholder(x.Name), paths[x.Name])
	}
	replacer, expanded := strings.NewReplacer(pairs...), make([]string, len(args))
	for i, arg := range args {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded, nil
}
