package paramfile

import (
	"slices"
	"time"

	"github.com/trailhook/trailhook/paramfile/ast"
)

func parameterTable() []entry {
	return slices.Concat(implementedParameters(), notedParameters, refusedParameters)
}

func implementedParameters() []entry {
	type toggles = ast.Toggles
	return []entry{
		{"EXTRACT REPLICAT", does("names the group", (*parser).group)},
		{"SOURCEDB TARGETDB USERID USERIDALIAS PASSWORD DBTYPE", does("the login", (*parser).login)},
		{"EXTTRAIL", does("names a trail; each TABLE belongs to the one before it", (*parser).trail)},
		{"RMTHOST RMTTRAIL", does("names a NATS server, and a trail that it keeps; a Manager's host and port are refused", func(p *parser, w *words) {
			map[string]func(*words){"RMTHOST": p.remoteHost, "RMTTRAIL": p.remoteTrail}[w.owner](w)
		})},
		{"PASSTHRU EXTTRAILSOURCE", does("makes an Extract a pump, which reads the home's trail or the one named", (*parser).pump)},
		{"APPLY_PARALLELISM", does("applies independent transactions on so many connections", onlyReplicat((*parser).parallelism))},
		{"SPLIT_TRANS_RECS", does("lets a transaction of more changes be spread over those connections", onlyReplicat(func(p *parser, w *words) { p.file.SplitAt = w.count() }))},
		{"TABLE MAP", does("selects and maps tables", (*parser).rule)},
		{"TABLEEXCLUDE MAPEXCLUDE SCHEMAEXCLUDE CATALOGEXCLUDE", does("leaves tables out, wherever it stands", (*parser).exclude)},
		{"EXCLUDEWILDCARDOBJECTSONLY", does("spares named tables from exclusions", func(p *parser, _ *words) { p.file.SpareNamed = true }).anywhere()},
		{"SOURCECATALOG", does("the database of later two-part source names", func(p *parser, w *words) { p.database = ident(w.argument("a database")) })},
		{"SQLEXEC", does("runs SQL at the start, on a schedule or on exit", (*parser).job)},
		{"MACRO MACROCHAR INCLUDE OBEY COMMENT", does("macros, included files and comments", nil)},
		{"CHARSET", does("the file's encoding, on its first line", func(_ *parser, w *words) { w.text("a character set") }).anywhere()},
		{"SETENV", does("sets a variable for this group", (*parser).setEnv).anywhere()},
		{"USEANSISQLQUOTES NOUSEANSISQLQUOTES", does(`makes "x" a column, or a literal`, func(p *parser, w *words) { p.file.QuotedNames = choiceOf(w.owner) }).anywhere()},
		{"COLMATCH", does("matches columns whose names differ", onlyReplicat((*parser).colMatch))},
		{"GETINSERTS IGNOREINSERTS GETUPDATES IGNOREUPDATES GETDELETES IGNOREDELETES", does("handles or passes over the operation",
			operationToggle(func(t *toggles) *ast.Operations { return &t.Ignored }, "GET"))},
		{"GETTRUNCATES IGNORETRUNCATES", does("applies or passes over TRUNCATE", func(p *parser, w *words) { p.toggle().Truncates = choiceOf(w.owner) })},
		{"INSERTUPDATES NOINSERTUPDATES INSERTDELETES NOINSERTDELETES", does("applies the operation as an insert",
			onlyReplicat(operationToggle(func(t *toggles) *ast.Operations { return &t.AsInserts }, "NO")))},
		{"UPDATEDELETES NOUPDATEDELETES UPDATEINSERTS NOUPDATEINSERTS", does("applies the operation as an update",
			onlyReplicat(operationToggle(func(t *toggles) *ast.Operations { return &t.AsUpdates }, "NO")))},
		{"INSERTALLRECORDS NOINSERTALLRECORDS", does("applies every operation as an insert", onlyReplicat(flagToggle(func(t *toggles) *bool { return &t.InsertsAll })))},
		{"INSERTMISSINGUPDATES NOINSERTMISSINGUPDATES", does("inserts the row that an update does not find", onlyReplicat(flagToggle(func(t *toggles) *bool { return &t.InsertsMissing })))},
		{"HANDLECOLLISIONS NOHANDLECOLLISIONS", does("resolves duplicate and missing rows, and counts them", onlyReplicat(flagToggle(func(t *toggles) *bool { return &t.Collisions })))},
		{"GETUPDATEBEFORES IGNOREUPDATEBEFORES", does("Extract: requires whole old rows. Replicat: with INSERTALLRECORDS, inserts the old row too",
			flagToggle(func(t *toggles) *bool { return &t.Befores }))},
		{"NOCOMPRESSUPDATES COMPRESSUPDATES NOCOMPRESSDELETES COMPRESSDELETES", does("the NO forms require whole old rows", func(p *parser, w *words) {
			operationToggle(func(t *toggles) *ast.Operations { return &t.WholeRows }, "COMPRESS")(p, w)
			w.accept("FETCHMISSINGCOLUMNS")
		})},
		{"ALLOWDUPTARGETMAP NOALLOWDUPTARGETMAP", does("lets two MAPs write one change to one table", func(p *parser, w *words) { p.file.AllowsTwins = isOn(w.owner) })},
		{"REPLACEBADCHAR", does("what takes the place of a character that the target can't hold", (*parser).badChars)},
		{"ZERODATES", does("what takes the place of a zero date that the target can't hold", (*parser).zeroDates)},
		{"ROUNDING NOROUNDING", does("lets digits be rounded off that the target can't hold", flagToggle(func(t *toggles) *bool { return &t.Rounding }))},
		{"REPERROR", does("says what an error does", func(p *parser, w *words) { p.errorRule(w, p.toggle()) })},
		{"RETRYDELAY", does("seconds between the tries of RETRYOP", onlyReplicat(func(p *parser, w *words) { p.file.RetryDelay = time.Duration(w.count()) * time.Second }))},
		{"DISCARDFILE", does("where discards go; it is appended to, and rolls over", (*parser).discardFile)},
		{"BATCHSQL", does("batching, which is the default; its options are noted", (*parser).batchSQL)},
		{"NOBATCHSQL", does("one row and one hook call at a time", func(p *parser, _ *words) { p.file.Plain = true })},
		{"GROUPTRANSOPS", does("the changes after which a group of transactions is committed", onlyReplicat(func(p *parser, w *words) { p.file.GroupOps = w.count() }))},
		{"MAXTRANSOPS", does("splits larger source transactions", onlyReplicat(func(p *parser, w *words) { p.file.MaxOps = w.count() }))},
		{"DEFERAPPLYINTERVAL", does("applies each transaction this long after its commit", onlyReplicat((*parser).deferApply))},
		{"INITIALLOAD", does("copies existing rows through the trail, and hands over to the log", (*parser).initialLoad)},
		{"SOURCEISTABLE", does("copies the rows once, and reads no log", (*parser).initialLoad)},
		{"CREATETARGETS", does("creates the tables that the target lacks", onlyReplicat(func(p *parser, _ *words) { p.file.CreateTargets = true }))},
		{"DDL", does("INCLUDE MAPPED carries changes of columns, and new tables; other forms are refused", (*parser).ddl)},
		{"DDLOPTIONS", does("DROPCOLUMNS and DROPTABLES let DDL drop those on the target; other options are noted", (*parser).ddlOptions).anywhere()},
		{"ENCRYPTTRAIL NOENCRYPTTRAIL", does("encrypts the trails named after it", (*parser).encryptTrail)},
		{"REPORTCOUNT", does("writes the number of changes to the report", (*parser).reportCount)},
		{"REPORT", does("writes each table's counts to the report, at a time in UTC", atTimes(func(r *ast.Reporting) *[]string { return &r.Stats }))},
		{"REPORTROLLOVER", does("begins a new report, at a time in UTC", atTimes(func(r *ast.Reporting) *[]string { return &r.Rollover }))},
		{"DISCARDROLLOVER", does("begins a new discard file, at a time in UTC", atTimes(func(r *ast.Reporting) *[]string { return &r.DiscardRollover }))},
		{"AUTORESTART", does("starts a group again after an abend", (*parser).autoRestart).anywhere()},
		{"PURGEOLDEXTRACTS", does("how long a trail keeps what every reader has passed", (*parser).purgeOldExtracts).anywhere()},
		{"LAGINFOSECONDS LAGINFOMINUTES LAGINFOHOURS LAGCRITICALSECONDS LAGCRITICALMINUTES LAGCRITICALHOURS LAGREPORTMINUTES LAGREPORTHOURS",
			does("when lag is logged, and when it is too much", (*parser).lagThreshold).anywhere()},
		{"MINFREEMEGABYTES", does("the disk space that Extract leaves free", func(p *parser, w *words) { p.file.Manager.FreeBytes = int64(w.count()) << 20 }).anywhere()},
		{"DBOPTIONS", does("see below", options(dbOptionFates))},
		{"TRANLOGOPTIONS", does("see below", options(logOptionFates)).anywhere()},
	}
}

var notedParameters = []entry{
	{"ASSUMETARGETDEFS SOURCEDEFS TARGETDEFS NO_USE_TRAILDEFS USE_TRAILDEFS", noted("a trail describes its own tables")},
	{"DYNAMICRESOLUTION NODYNAMICRESOLUTION WILDCARDRESOLVE", noted("wildcards are matched again as tables appear")},
	{"LOGALLSUPCOLS NOLOGALLSUPCOLS UPDATERECORDFORMAT GETUPDATEAFTERS", noted("the trail holds both images as far as the source logs them")},
	{"GETAPPLOPS GETREPLICATES", noted("every change is captured, whoever made it")},
	{"ALLOWNOOPUPDATES NOALLOWNOOPUPDATES NOAPPLYNOOPUPDATES", noted("an update with nothing to set is skipped and counted")},
	{"NAMEMATCHIGNORECASE NAMEMATCHNOWARNING", noted("a name matches exactly, or else in any case")},
	{"NOTRIMSPACES NOTRIMVARSPACES NOSPACESTONULL NOFILTERDUPS NOOVERRIDEDUPS NOPASSTHRU NOPASSTHRUMESSAGES PASSTHRUMESSAGES NODISCARDFILE",
		noted("Trailhook does that anyway, and writes a discard file only when there is a discard")},
	{"CHECKPOINTTABLE", noted("checkpoints are kept in trailhook_checkpoint")},
	{"DDLERROR DDLSUBST DDLTABLE DDLRULEHINT MARKERTABLE GGSCHEMA NO_ABEND_ON_DDL", noted("Trailhook writes its own DDL, and stops if that fails")},
	{"FETCHOPTIONS FETCHUSERIDALIAS REPFETCHEDCOLOPTIONS", noted("FETCHCOLS reads the row as it is now, with the group's login")},
	{"ABORTDISCARDRECS MAXDISCARDRECS", noted("the discard file rolls over by size, and keeps every discard")},
	{`STATOPTIONS WARNRATE WARNLONGTRANS GETENV LIST NOLIST CMDTRACE TRACE TRACE2 SHOWSYNTAX SQLDUPERR DIAGLOGRECS
	NODUPMSGSUPPRESSION SYSLOG ENABLEMONITORING ENABLE_HEARTBEAT_TABLE DISABLE_HEARTBEAT_TABLE HEARTBEATTABLE HEARTBEAT_TABLE`,
		noted("it only reports; see `trailhook status` and `trailhook stats`")},
	{`ALLOCFILES NUMFILES BR CACHEMGR BLOBMEMORY LOBMEMORY TRANSMEMORY CHECKPOINTSECS EOFDELAY EOFDELAYCSECS FLUSHSECS FLUSHCSECS FUNCTIONSTACKSIZE
	MAXFETCHSTATEMENTS MAXSQLSTATEMENTS DICTIONARY_CACHE_SIZE DYNSQL NODYNSQL INSERTAPPEND NOINSERTAPPEND BULKLOAD TRANSACTIONTIMEOUT RECOVERYOPTIONS
	ROLLOVER TRAILBYTEORDER OUTPUTFILEUMASK ALLOWOUTPUTDIR USEDEDICATEDCOORDINATIONTHREAD MAXGROUPS THREADOPTIONS TCPSOURCETIMER NOTCPSOURCETIMER USEIPV4 USEIPV6
	USETHREADS NOUSETHREADS BINARYCHARS NOBINARYCHARS VARWIDTHNCHAR NOVARWIDTHNCHAR HAVEUDTWITHNCHAR PTKCAPTUREPROCSTATS PTKDATADIR PTKMONITORFREQUENCY`,
		noted("Trailhook needs no such tuning")},
	{`MAX_APPLY_PARALLELISM MIN_APPLY_PARALLELISM MAP_PARALLELISM CHUNK_SIZE LOOK_AHEAD_TRANSACTIONS
	COMMIT_SERIALIZATION COORDSTATINTERVAL COORDTIMER`, noted("APPLY_PARALLELISM and the threads alone decide about lanes")},
	{`ALLOWINVISIBLEINDEXKEYS ALLOWNONVALIDATEDKEYS ALLOWNULLABLEKEYS NOALLOWNULLABLEKEYS EXCLUDEHIDDENCOLUMNS MAPINVISIBLECOLUMNS NOMAPINVISIBLECOLUMNS
	HANDLETPKUPDATE ENABLECATALOGNAMES NAMECCSID TRACETABLE NOTRACETABLE CHECKSEQUENCEVALUE NOCHECKSEQUENCEVALUE FILEGROUP XAGENABLE ALLOWLARGEFLOAT
	NOALLOWLARGEFLOAT PRESERVETARGETTIMEZONE UPREPORTMINUTES UPREPORTHOURS Y2KCENTURYADJUSTMENT NOY2KCENTURYADJUSTMENT`,
		noted("it concerns a feature of another database")},
	{"SOURCECHARSET SESSIONCHARSET TRAILCHARSET TRAILCHARSETASCII TRAILCHARSETUNICODE CHARSETCONVERSION", noted("text is UTF-8 in the trail, and each server converts it")},
	{"CREDENTIALSTORELOCATION WALLETLOCATION MASTERKEYNAME CRYPTOENGINE", noted("logins and keys are in the home's credential store")},
	{"DECRYPTTRAIL", noted("each frame names its key, and is decrypted without being asked")},
	{`PORT DYNAMICPORTLIST DYNAMICPORTREASSIGNDELAY ACCESSRULE AUTOSTART BOOTDELAYMINUTES CHECKMINUTES DOWNREPORTMINUTES DOWNREPORTHOURS DOWNCRITICAL
	MGRSERVNAME PURGEDDLHISTORY PURGEDDLHISTORYALT PURGEMARKERHISTORY PURGEOLDTASKS PURGEOLDHISTORY STARTUPVALIDATIONDELAY STARTUPVALIDATIONDELAYCSECS VERIDATAREPORTAGE
	MONITORING_HEARTBEAT_TIMEOUT`, noted("there is no Manager: `trailhook run` starts every group, and retries lost connections")},
}

var refusedParameters = []entry{
	{"RMTHOSTOPTIONS", refused("put RMTHOST's options on its own line; frames are always compressed")},
	{"RMTFILE EXTFILE", refused("write RMTTRAIL or EXTTRAIL")},
	{"RMTTASK SOURCEISFILE INITIALLOADOPTIONS GENLOADFILES", refused("write EXTTRAIL dirdat/ld with SOURCEISTABLE for one copy, or with INITIALLOAD to go on with changes, and let the Replicat read that trail")},
	{"SPECIALRUN END", refused("name a group and run it with --drain")},
	{"BEGIN", refused("start the Replicat with --after POSITION")},
	{"CHECKPARAMS", refused("run `trailhook check`")},
	{"AUTOSCHEMAOPTIONS", refused("write CREATETARGETS and DDL INCLUDE MAPPED")},
	{"SEQUENCE REPLICATEPROCEDURE PROCEDURE", refused("remove it; `trailhook cutover` advances the target's sequences")},
	{"IGNOREREPLICATES IGNOREAPPLOPS EXCLUDETAG INCLUDETAG", refused("changes can't be told apart by who made them; remove it if nothing replicates into the source")},
	{"IGNOREUPDATEAFTERS", refused("write COLMAP (column = @BEFORE (column))")},
	{"APPLYNOOPUPDATES", refused("remove it; to act on such updates, add a SQLEXEC with ON UPDATE")},
	{"OVERRIDEDUPS FILTERDUPS INSERTUPSERTS", refused("write HANDLECOLLISIONS")},
	{"TRIMSPACES TRIMVARSPACES SPACESTONULL REPLACEBADNUM", refused("say it for each column in COLMAP, with @STRRTRIM, @STRSUB or @IF")},
	{"SOURCETIMEZONE", refused("convert the column in a SQLEXEC with AT TIME ZONE")},
	{"NAMEMATCHEXACT", refused(`put the names in "double quotes"`)},
	{"MAPALLCOLUMNS NOMAPALLCOLUMNS", refused("list the columns in COLMAP")},
	{"SQLEXECONBEFOREIMAGE", refused("pass @BEFORE (column) in PARAMS")},
	{"CUSEREXIT VAM DSOPTIONS JVMOPTIONS", refused("put the logic in a stored procedure, and call it with SQLEXEC")},
	{"DEFSFILE NOEXTATTR", refused("no definitions file is needed; remove this file")},
	{"FORMATASCII FORMATSQL FORMATXML OUTPUTFORMAT NOHEADERS BINARY_JSON_FORMAT", refused("read the trail with `trailhook trail --json`")},
	{"ASCIITOEBCDIC EBCDICTOASCII TRAILCHARSETEBCDIC CHARMAP COLCHARSET NOCHARSETCONVERSION", refused("give the databases the right encodings, and remove it")},
	{"RESTARTCOLLISIONS NORESTARTCOLLISIONS", refused("remove it: a restart applies nothing twice")},
	{"PARTITION PARTITIONEXCLUDE", refused("name the partitions in TABLE statements")},
	{"ADD ALTER CREATE DBLOGIN DELETE EDIT INFO KILL REGISTER SEND START STATS STOP VIEW",
		fate{verdict: barred, mistake: true, advice: "remove it; `trailhook prepare` sets up what the files need"}},
}

func clauseTable() []entry {
	reads := func(what string, kind ast.GroupKind, read func(*parser, *ast.Rule, *words, string)) fate {
		return fate{verdict: runs, advice: what, kind: kind, clause: read}
	}
	flag := func(what string, field func(*ast.Rule) *bool) fate {
		return reads(what, ast.Replicat, func(_ *parser, rule *ast.Rule, _ *words, keyword string) { *field(rule) = isOn(keyword) })
	}
	return []entry{
		{"TARGET", reads("the table written, or on TABLE the name in the trail", "", (*parser).targetClause)},
		{"COLMAP", does("computes columns; on TABLE, before the trail is written", nil)},
		{"FILTER WHERE SUBSET", does("selects rows", nil)},
		{"SQLEXEC TOKENS", does("hooks, and values that travel with a row", nil)},
		{"KEYCOLS", reads("the columns that find a row", "", func(_ *parser, rule *ast.Rule, w *words, _ string) { rule.KeyCols = w.names("KEYCOLS (column, ...)") })},
		{"COLS COLSEXCEPT", reads("the columns that go to the trail", ast.Extract, (*parser).columnsClause)},
		{"FETCHCOLS FETCHCOLSEXCEPT", reads("reads values that an update did not log from the table", ast.Extract, (*parser).columnsClause)},
		{"GETBEFORECOLS", reads("requires whole old rows, unless only KEY is asked for", ast.Extract, (*parser).beforeColumnsClause)},
		{"FROM", does("makes a result set the source", nil)},
		{"EVERY CRON REPLACE", reads("when a FROM runs, and whether it replaces the content", ast.Extract, (*parser).scheduleClause)},
		{"EVENTACTIONS", reads("STOP, ABORT, IGNORE, DISCARD and LOG; other actions are refused", "", (*parser).eventsClause)},
		{"REPERROR", reads("as at the root, for this MAP", ast.Replicat, func(p *parser, rule *ast.Rule, w *words, _ string) { p.errorRule(w, &rule.Toggles) })},
		{"HANDLECOLLISIONS NOHANDLECOLLISIONS", flag("as at the root, for this MAP", func(rule *ast.Rule) *bool { return &rule.Collisions })},
		{"INSERTALLRECORDS", flag("as at the root, for this MAP", func(rule *ast.Rule) *bool { return &rule.InsertsAll })},
		{"EXCEPTIONSONLY", flag("makes this the exceptions map of the MAP before it", func(rule *ast.Rule) *bool { return &rule.ExceptionsOnly })},
		{"EXISTINGROWS", reads("KEEP or REPLACE lets a load into a target that has rows", ast.Replicat, (*parser).existingRowsClause)},
		{"LOADAFTER", reads("the source tables that are loaded before this one", "", (*parser).loadAfterClause)},
		{"MAPEXCEPTION", does("an exceptions map inside the MAP", nil)},
		{"FETCHBEFOREFILTER", noted("values are always fetched before the filter")},
		{"THREAD THREADRANGE", reads("the lanes that apply its rows", ast.Replicat, (*parser).threadClause)},
		{"COORDINATED", flag("applies its changes after all before them, and before all after them", func(rule *ast.Rule) *bool { return &rule.Coordinated })},
		{"INSERTAPPEND NOINSERTAPPEND NOTRIMSPACES NOTRIMVARSPACES MAPINVISIBLECOLUMNS NOMAPINVISIBLECOLUMNS", noted("Trailhook needs no such setting")},
		{"DEF TARGETDEF", fate{verdict: ignored, advice: "a trail describes its own tables", takesWord: true}},
		{"COMPARECOLS RESOLVECONFLICT", refused("write HANDLECOLLISIONS, or decide in a procedure that a MAP with no TARGET calls")},
		{"FETCHMODCOLS FETCHMODCOLSEXCEPT", refused("write FETCHCOLS: a value that is logged is right")},
		{"TRIMSPACES TRIMVARSPACES", refused("write @STRRTRIM in COLMAP")},
		{"SQLPREDICATE", fate{verdict: barred, advice: "write TABLE name, FROM (QUERY 'SELECT ... WHERE ...')", takesWord: true}},
		{"EXITPARAM", fate{verdict: barred, advice: "call a stored procedure with SQLEXEC", takesWord: true}},
		{"CHARSET COLCHARSET ATTRCHARSET", fate{verdict: barred, advice: "give the databases the right encodings, and remove it", takesWord: true}},
	}
}

func dbOptionTable() []entry {
	return []entry{
		{"SUPPRESSTRIGGERS NOSUPPRESSTRIGGERS", does("switches the target's triggers and cascades off, or lets them fire", func(p *parser, w *words) {
			p.only(ast.Replicat, w.owner, w.last)
			p.file.SuppressTriggers = choiceOf(w.owner)
		})},
		{"DEFERREFCONST", noted("deferrable constraints are always checked at the end of the source transaction")},
		{`ALLOWUNUSEDCOLUMN ALLOWLOBDATATRUNCATE NOALLOWLOBDATATRUNCATE BINDCHARFORBITASCHAR CATALOGCONNECT NOCATALOGCONNECT DECRYPTPASSWORD DISABLECOMMITNOWAIT
		DISABLELOBCACHING EMPTYLOBSTRING FETCHBATCHSIZE FETCHLOBS NOFETCHLOBS FETCHCHECKFREQ FETCHRETRYCOUNT FETCHTIMEOUT NOFETCHTIMEOUT INTEGRATEDPARAMS LIMITROWS LOBBUFSIZE
		LOBWRITESIZE REPARSELOBSQL SETTAG SHOWINFOMESSAGES SHOWWARNINGS SKIPTEMPLOB NOSKIPTEMPLOB SPTHREAD NOSPTHREAD TDSPACKETSIZE TRANSNAME USEODBC USEREPLICATIONUSER
		XMLBUFSIZE DISABLECURSORSHARING FORCE_XML_ESCAPE_CONVERSION NOFORCE_XML_ESCAPE_CONVERSION NOREPARSELOBSQL SKIPTEMPLOBS WORKLOADNAME`, noted("it tunes another database's driver")},
		{"HOST CONNECTIONPORT TRUSTEDCONNECTION", refused("put the host, port and login in the URL")},
		{"NOLIMITROWS", refused("of identical rows, exactly one is touched; remove it")},
		{"ENABLE_INSTANTIATION_FILTERING", refused("start the Replicat with --after POSITION")},
	}
}

func logOptionTable() []entry {
	return []entry{
		{`ALTARCHIVEDLOGFORMAT ALTARCHIVELOGDEST ALTLOGDEST ARCHIVEDLOGONLY ASMBUFSIZE ASMUSER ASMUSERALIAS ASMPASSWORD BUFSIZE CHECKPOINTRETENTIONTIME COMPLETEARCHIVEDLOGONLY
		CONVERTUCS2CLOBS DBLOGREADER DBLOGREADERBUFSIZE DLFAILOVER_TIMEOUT FAILOVERTARGETDESTID FETCHPARTIALLOB FETCHPARTIALXML GETCTASDML GETMETADATAFROMVAM HANDLEDLFAILOVER
		IGNOREDATACAPTURECHANGES INCLUDEAUX INCLUDEREGIONID INCLUDEREGIONIDWITHOFFSET INTEGRATEDPARAMS LOGRETENTION LOGSOURCE MANAGESECONDARYTRUNCATIONPOINT
		NOMANAGESECONDARYTRUNCATIONPOINT ACTIVESECONDARYTRUNCATIONPOINT MINEFROMACTIVEDG MININGUSER MININGUSERALIAS MININGPASSWORD PATHMAP PERFORMANCEPROFILE
		PURGEORPHANEDTRANSACTIONS NOPURGEORPHANEDTRANSACTIONS QUERYRETRYCOUNT RAWDEVICEOFFSET READQUEUESIZE REQUIRELONGDATACAPTURECHANGES SOURCE_OS_TIMEZONE
		STREAMINGOPTIONS TRANCOUNT TRANSCLEANUPFREQUENCY USE_ROOT_CONTAINER_TIMEZONE USENATIVEOBJSUPPORT NOUSENATIVEOBJSUPPORT
		NOARCHIVEDLOGONLY NOCOMPLETEARCHIVEDLOGONLY COMPLETEARCHIVEDLOGTIMEOUT ALTONLINELOGS ALLOWDATALOSS ALLOWTABLECOMPRESSION ADGTIMEOUT ADGRETRYCOUNT ADGAPPLYCHECKFREQ
		ALWAYSONREADONLYROUTING ALWAYSONSECONDARYONLY DB2APIRETRY DISABLESOFTEOFDELAY EXTRACTTRANSCONTEXT FETCHINLINESFLOB FETCHLOBIFERROR FETCHPARTIALJSON
		FORCEFETCHLOB GETRDSLOGS IGNOREDIRECTLOADINSERTS NOIGNOREDATACAPTURECHANGES IGNOREMETADATAFROMVAM LEGACYLOBREADING MAXWARNEOF NODDLCHANGEWARNING NOFLUSH
		NOREQUIRELONGDATACAPTURECHANGES OBJLOOKUPRETRYCOUNT READBUFFER READTIMEOUT SUPPRESSNOOOPUPDATES TRACKSCHEMACHANGES TSLOOKUPBEGINLRI TSLOOKUPENDLRI
		UNPRIVILEGED USEPREVRESETLOGSID NOUSEPREVRESETLOGSID VALIDATEINLINESFLOB VAMCOMPATIBILITY`, noted("it tunes the reading of another database's log")},
		{"EXCLUDETAG INCLUDETAG EXCLUDEUSER EXCLUDEUSERID EXCLUDETRANS FILTERTABLE EXCLUDEFILTERTABLE",
			refused("changes can't be told apart by who made them; remove it if nothing replicates into the source")},
	}
}
