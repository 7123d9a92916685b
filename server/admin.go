package server

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"hunch/server/internal/wire"
)

// admitAdmin wants the admin key if there is one, and else a user on this machine.
func (s *server) admitAdmin(c *client) error {
	if s.options.AdminAPIKey != "" {
		return requireKey(c, "--admin-api-key", s.options.AdminAPIKey)
	}
	if !isLocalProgram(c.request) {
		return wire.Errorf(http.StatusForbidden, "", "%s answers only a program on this machine, through loopback and "+
			"no proxy: to reach it otherwise, start the server with --admin-api-key", c.request.URL.Path)
	}
	return s.admitUser(c)
}

// isLocalProgram is false for two more kinds of caller that connect from loopback: a proxy, and a browser that acts
// for a web page. The page shows in Origin, or in Host if it has pointed its own name at this machine.
func isLocalProgram(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !peer.Addr().IsLoopback() {
		return false
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" {
		return false
	}
	return !slices.ContainsFunc([]string{"Origin", "Forwarded", "X-Forwarded-For", "X-Real-Ip"},
		func(name string) bool { return r.Header.Get(name) != "" })
}

type speculationState struct {
	Enabled bool   `json:"enabled"`
	Model   string `json:"model"`
	Policy  string `json:"policy"`
	Tokens  int    `json:"num_speculative_tokens"`
}

func (s *server) showSpeculation(c *client) error {
	c.sendValue(speculationState{
		s.engine.SpeculationEnabled(), s.info.SpeculativeModel, s.info.SpeculativePolicy, s.info.SpeculativeTokens,
	})
	return nil
}

func (s *server) switchSpeculation(c *client) error {
	enabled, err := parseBody(s, c, readSwitch)
	if err != nil {
		return err
	}
	if err := s.engine.SetSpeculation(enabled); err != nil {
		return err
	}
	s.options.Logger.Info().Bool("enabled", enabled).Msg("speculation was switched")
	return s.showSpeculation(c)
}

func readSwitch(body []byte) (enabled bool, err error) {
	o, err := wire.Parse(body)
	if err != nil {
		return false, err
	}
	enabled = wire.Required[bool](o, "enabled")
	return enabled, o.Finish(nil)
}

// resetPrefixCache answers as vLLM does, whose reset can fail while requests run.
func (s *server) resetPrefixCache(c *client) error {
	s.engine.ResetPrefixCache()
	s.options.Logger.Info().Msg("the prefix cache was reset")
	c.sendValue(map[string]bool{"success": true})
	return nil
}
