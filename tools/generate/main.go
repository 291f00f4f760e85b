// Command generate remakes the Go code of the repository's .proto files, with no
// need for protoc. From the repository's root:
//
//	go -C tools/generate run .
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

// stubGenerator makes the client stubs for a file that has a service.
const stubGenerator = "google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.5.1"

// files gives the folder of each file, by the path under which protobuf
// registers it. That must be unique in any program that links it.
var files = map[string]string{
	"tflease/wire/provider.proto": "../../internal/host/wire",
	"tfplugin5.proto":             "../../examples/stubs/tfplugin5",
}

func main() {
	for name, dir := range files {
		if err := generate(name, dir); err != nil {
			fmt.Fprintln(os.Stderr, "generate:", err)
			os.Exit(1)
		}
	}
}

func generate(name, dir string) error {
	source, err := os.ReadFile(filepath.Join(dir, path.Base(name)))
	if err != nil {
		return err
	}
	compiler := protocompile.Compiler{
		Resolver:       &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{name: string(source)})},
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	compiled, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return err
	}
	request := &pluginpb.CodeGeneratorRequest{
		FileToGenerate: []string{name},
		ProtoFile:      []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(compiled[0])},
	}
	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		return err
	}
	gengo.GenerateFile(plugin, plugin.FilesByPath[name])
	if err := write(dir, plugin.Response()); err != nil || compiled[0].Services().Len() == 0 {
		return err
	}
	return generateStubs(dir, request)
}

func generateStubs(dir string, request *pluginpb.CodeGeneratorRequest) error {
	input, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	cmd := exec.Command("go", "run", stubGenerator)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return err
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(output, &response); err != nil {
		return err
	}
	return write(dir, &response)
}

func write(dir string, response *pluginpb.CodeGeneratorResponse) error {
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	code := response.GetFile()[0]
	return os.WriteFile(filepath.Join(dir, path.Base(code.GetName())), []byte(code.GetContent()), 0o644)
}
