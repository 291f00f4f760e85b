package wire

// NoticeMark begins a line of a provider's stderr that the user should see at once.
const NoticeMark = "tflease: notice: "
