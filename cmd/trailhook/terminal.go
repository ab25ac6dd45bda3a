package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// terminal returns the descriptor of a stream that is one.
func terminal(stream io.Writer) (int, bool) {
	file, isFile := stream.(*os.File)
	if !isFile {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// readSecret asks without an echo, or takes the one line of stdin.
func (e *environment) readSecret(prompt string) (string, error) {
	const longest = 64 << 10
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, longest+1)) }
	if descriptor, isTerminal := terminal(os.Stdin); isTerminal {
		state, err := term.GetState(descriptor)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(e.stderr, "%s: ", prompt)
		defer fmt.Fprintln(e.stderr)
		defer func() { _ = term.Restore(descriptor, state) }() // Ctrl-C must not leave the echo off.
		read = func() ([]byte, error) { return term.ReadPassword(descriptor) }
	}
	var typed []byte
	failure := make(chan error, 1)
	go func() {
		var err error
		typed, err = read()
		failure <- err
	}()
	select {
	case <-e.ctx.Done():
		return "", e.ctx.Err()
	case err := <-failure:
		switch text := strings.TrimRight(strings.TrimPrefix(string(typed), "\ufeff"), "\r\n"); {
		case err != nil:
			return "", err
		case len(typed) > longest:
			return "", errors.New("the secret is longer than the limit of 64 KiB")
		case text == "" || strings.ContainsAny(text, "\r\n\x00"):
			return "", errors.New("the secret must be one line of text, at the prompt or on stdin")
		default:
			return text, nil
		}
	}
}
