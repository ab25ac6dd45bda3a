package sqlserver

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

func TestURLs(t *testing.T) {
	for address, want := range map[string]string{
		"sqlserver://u:p@db1/shop":                                          "shop  verified",
		"sqlserver://u:p@db1/SQLEXPRESS/shop":                               "shop SQLEXPRESS verified",
		"mssql://u:p@db1/SQLEXPRESS?Database=shop":                          "shop SQLEXPRESS verified",
		"sqlserver://u:p@db1/shop?TrustServerCertificate=true":              "shop  unverified",
		"sqlserver://u:p@db1/shop?Encrypt=disable":                          "shop  unverified",
		"sqlserver://u:p@127.0.0.1/shop":                                    "shop  unverified",
		"sqlserver://x.example/shop?fedauth=ActiveDirectoryManagedIdentity": "shop  verified",
	} {
		parsed, _ := url.Parse(address)
		text, _ := driverURL(*parsed)
		config, err := msdsn.Parse(text)
		safety := map[bool]string{true: "verified", false: "unverified"}[config.Encryption == msdsn.EncryptionRequired && !config.TLSConfig.InsecureSkipVerify]
		if got := config.Database + " " + config.Instance + " " + safety; err != nil || got != want {
			t.Errorf("%s: %s, %v", address, got, err)
		}
	}
}

func TestDefaultsAreReadFromTheText(t *testing.T) {
	got := withDefaults("/* @x = 1 */ CREATE PROC [a = b] @A int, @B AS varchar(5) = 'AS, @y =', @C decimal(5, 2) = 1 OUTPUT, @d int WITH RECOMPILE AS SET @d = 1")
	if !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("got %q", got)
	}
}

func TestInvocation(t *testing.T) {
	routine := &db.Routine{Schema: "dbo", Name: "p", Procedure: true, Params: []db.Param{
		{Name: "a", Type: TypeOf([]string{"datetime", "8", "23", "3", ""})}, {Name: "b"}, {Name: "c", Out: true, Type: TypeOf([]string{"nvarchar", "20", "0", "0", ""})},
	}}
	want := "DECLARE @trailhook_code int, @trailhook_0 datetime = CAST(@p1 AS datetime), @trailhook_2 nvarchar(10) = NULL;\n" +
		"EXEC @trailhook_code = [dbo].[p] @a = @trailhook_0, @c = @trailhook_2 OUTPUT;\nSELECT 0 AS trailhook_outputs, @trailhook_2, @trailhook_code"
	if got := new(Conn).Invocation(routine, []bool{true, false, false}).Parts[0]; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestMessagesHoldNoValues(t *testing.T) {
	for number, message := range map[int32]string{
		2627: "Violation of UNIQUE KEY constraint 'uq'. Cannot insert duplicate key in object 'dbo.t'. The duplicate key value is (hush, 1).",
		2628: "String or binary data would be truncated in table 'd.dbo.t', column 'c'. Truncated value: 'hush'.",
		245:  "Conversion failed when converting the nvarchar value 'hush' to data type int.",
		248:  "The conversion of the varchar value 'hush' overflowed an int column.",
	} {
		if fault := diag.FaultOf(Classify(mssql.Error{Number: number, Message: message})); fault.Number != int(number) || strings.Contains(fault.Error(), "hush") {
			t.Errorf("%d: %v", number, fault)
		}
	}
	if fault := diag.FaultOf(Classify(mssql.Error{Number: 2812})); !fault.Missing || !strings.Contains(fault.Remedy, "create the procedure") {
		t.Errorf("a missing procedure gives %+v", fault)
	}
}
