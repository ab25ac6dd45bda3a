package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/trail/change"
)

// Client reaches one group. Its methods return ErrNotRunning if nothing does.
type Client struct{ transport http.Transport }

// NewClient does not connect yet.
func NewClient(folder, name string) *Client {
	return &Client{http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, folder, name) }}}
}

// Health returns how the group is.
func (c *Client) Health(ctx context.Context) (status.Health, error) {
	return ask[status.Health](ctx, c, "health", nil)
}

// Report returns its counts too.
func (c *Client) Report(ctx context.Context) (status.Report, error) {
	return ask[status.Report](ctx, c, "report", nil)
}

// Pause returns once the group has stopped.
func (c *Client) Pause(ctx context.Context) (status.Health, error) {
	return ask[status.Health](ctx, c, "pause", nil)
}

// Resume starts a group that is paused, has stopped or has abended.
func (c *Client) Resume(ctx context.Context, after *change.Position) (status.Health, error) {
	return ask[status.Health](ctx, c, "resume", after)
}

func ask[Answer any](ctx context.Context, c *Client, verb string, after *change.Position) (answer Answer, err error) {
	body, err := json.Marshal(after)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://group/"+verb, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refusal, err := io.ReadAll(response.Body)
		return answer, errors.Join(errors.New(string(bytes.TrimSpace(refusal))), err)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
