<xsl:stylesheet version="2.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:java="org.dita.dost.util.StringUtils" exclude-result-prefixes="java">
  <xsl:import href="ORIGINAL"/>
  <!-- The path up to the last place where the ending stands. -->
  <xsl:function name="java:getFileName">
    <xsl:param name="path"/>
    <xsl:param name="ending"/>
    <xsl:variable name="parts" select="tokenize($path, replace($ending, '\.', '\\.'))"/>
    <xsl:sequence select="string-join($parts[position() lt last() or last() eq 1], $ending)"/>
  </xsl:function>
</xsl:stylesheet>
