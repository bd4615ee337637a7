classdef dictionary
    % DICTIONARY Just enough of MATLAB's class: dictionary(K, V), keys, values and isConfigured.

    properties (Access = private)
        Columns
    end

    methods

        function d = dictionary(varargin)
            d.Columns = varargin;
        end

        function answer = isConfigured(d)
            answer = ~isempty(d.Columns);
        end

        function column = keys(d)
            column = d.Columns{1};
        end

        function column = values(d)
            column = d.Columns{2};
        end

    end
end
