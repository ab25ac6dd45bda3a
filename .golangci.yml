version: "2"
run:
  build-tags: [torture]
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    staticcheck:
      checks: [all, -QF1001, -QF1008] # Negating a whole condition, or naming an embedded field, can make a line clearer.
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: unused-parameter
        - name: var-naming
        - name: redefines-builtin-id
    depguard:
      rules:
        vocabulary:
          files: ["**/trail/change/*.go"]
          deny:
            - { pkg: github.com/trailhook/trailhook, desc: the vocabulary imports nothing of the project }
        no-drivers:
          files: ["$all", "!$test", "!**/postgres/**", "!**/mysql/**", "!**/sqlserver/*.go", "!**/internal/localdb/*.go", "!**/tools/**"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: only an engine uses its driver }
            - { pkg: github.com/jackc/pglogrepl, desc: only an engine uses its driver }
            - { pkg: github.com/go-mysql-org/go-mysql, desc: only an engine uses its driver }
            - { pkg: github.com/microsoft/go-mssqldb, desc: only an engine uses its driver }
        no-nats:
          files: ["$all", "!$test", "!**/trail/jetstream/*.go", "!**/internal/localdb/*.go"]
          deny:
            - { pkg: github.com/nats-io, desc: only its store uses NATS }
        no-engines:
          files: ["$all", "!**/postgres/**", "!**/mysql/**", "!**/sqlserver/*.go", "!**/cmd/trailhook/engines.go", "!**/e2e/mysql_ddl_test.go"]
          deny:
            - { pkg: github.com/trailhook/trailhook/internal/db/postgres, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/capture/postgres, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/apply/postgres, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/internal/db/mysql, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/capture/mysql, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/apply/mysql, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/internal/db/sqlserver, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/capture/sqlserver, desc: engines meet in the table of engines }
            - { pkg: github.com/trailhook/trailhook/apply/sqlserver, desc: engines meet in the table of engines }
        paramfile:
          files: ["**/paramfile/**"]
          deny:
            - { pkg: github.com/trailhook/trailhook/trail, desc: the parser knows no records }
        trail:
          files: ["**/trail/*.go", "**/trail/file/*.go", "**/trail/jetstream/*.go"]
          deny:
            - { pkg: github.com/trailhook/trailhook/paramfile, desc: the trail knows no parameters }
        filters:
          files: ["**/filters/*.go"]
          deny:
            - { pkg: github.com/trailhook/trailhook/sqlexec, desc: expressions do no I/O }
            - { pkg: github.com/trailhook/trailhook/internal/db, desc: expressions do no I/O }
        sqlexec:
          files: ["**/sqlexec/*.go"]
          deny:
            - { pkg: github.com/trailhook/trailhook/filters, desc: hooks take values and not expressions }
        below-capture:
          files: ["$all", "!**/capture/**", "!**/internal/admin/**", "!**/cmd/**"]
          deny:
            - { pkg: github.com/trailhook/trailhook/capture, desc: capture and apply meet only through the trail }
        below-apply:
          files: ["$all", "!**/apply/**", "!**/internal/admin/**", "!**/cmd/**"]
          deny:
            - { pkg: github.com/trailhook/trailhook/apply, desc: capture and apply meet only through the trail }
  exclusions:
    rules:
      - linters: [errcheck]
        source: 'defer .*\.Close\('
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
