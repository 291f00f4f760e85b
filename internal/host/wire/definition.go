package wire

// Definition is the compiled form of provider.proto. It changes with any message.
const Definition = file_tflease_wire_provider_proto_rawDesc
