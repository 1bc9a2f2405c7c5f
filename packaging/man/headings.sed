# Marks the headings of a --help in the ways that help2man knows. For sed -Ez.
s/^usage:/Usage:/
s/\nExit status: /\n*Exit status*\n\n/
/\nKeys of a pipeline file:/ {
	s/\n(Keys of a pipeline file|Stages)[^\n]*/\n*\1*/g
	s/\n  ([a-z][^\n]*)/\n\n\1:/g
	s/:\n(\n|$)/:\n    It has no keys.\n\1/g
}
