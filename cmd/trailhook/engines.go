package main

import (
	applymysql "github.com/trailhook/trailhook/apply/mysql"
	applypostgres "github.com/trailhook/trailhook/apply/postgres"
	applysqlserver "github.com/trailhook/trailhook/apply/sqlserver"
	capturemysql "github.com/trailhook/trailhook/capture/mysql"
	capturepostgres "github.com/trailhook/trailhook/capture/postgres"
	capturesqlserver "github.com/trailhook/trailhook/capture/sqlserver"
	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/internal/db/sqlserver"
)

var engines = []admin.Engine{
	{
		Schemes: []string{"postgres", "postgresql"}, Port: 5432, PathOptions: []string{"sslrootcert", "sslcert", "sslkey", "passfile"},
		Syntax: db.UsualSyntax, Source: capturepostgres.Open, Target: applypostgres.Open,
	},
	{
		Schemes: []string{"mysql", "mariadb"}, Port: 3306, PathOptions: []string{"ssl-ca", "ssl-cert", "ssl-key"},
		Syntax: ddl.Syntax, Source: capturemysql.Open, Target: applymysql.Open,
	},
	{
		Schemes: []string{"sqlserver", "mssql"}, Port: 1433, PathOptions: []string{"certificate"},
		Syntax: sqlserver.Syntax, Source: capturesqlserver.Open, Target: applysqlserver.Open,
	},
}
